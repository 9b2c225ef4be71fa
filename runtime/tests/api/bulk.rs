//! Compiled code does short bulk operators in place. Each is compared with the interpreter, which leaves all to the
//! runtime, over every size class, overlap and edge.

use wager::*;

/// Every container has this many items, which is more than the longest operator that is done in place.
const ITEMS: i64 = 600;

/// A module's parts. `operator` has `$to`, `$from` and `$count`, and `item` gives the item at `$i` as an `i64`.
struct Case {
    declarations: String,
    index: &'static str,
    setup: String,
    operator: String,
    item: String,
}

impl Case {
    fn text(&self) -> String {
        let Self { declarations, index, setup, operator, item } = self;
        let narrow = if *index == "i32" { "i32.wrap_i64" } else { "" };
        let bytes: String = (0..16 * ITEMS).map(|at| format!("\\{:02x}", at * 7 % 251)).collect();
        let each = |body: &str| {
            format!(
                "(loop {body}
                   (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const {ITEMS}))))"
            )
        };
        let funcs: String = (0..7).map(|n| format!("(func $f{n} (type $f) (i64.const {n}))")).collect();
        let list: String = (0..ITEMS).map(|at| format!("$f{} ", at % 7)).collect();
        let digest = format!("(local.set $sum (i64.add (i64.mul (local.get $sum) (i64.const 31)) {item}))");
        format!(
            r#"(module (type $f (func (result i64))) {declarations} {funcs}
              (data $data "{bytes}") (elem $elem func {list})
              (func $value_of (param funcref) (result i64) (call_ref $f (ref.cast (ref $f) (local.get 0))))
              (func (export "reset") (local $i i32) {})
              (func (export "drop") (data.drop $data) (elem.drop $elem))
              (func (export "run") (param i64 i64 i64) (local $to {index}) (local $from {index}) (local $count {index})
                local.get 0 {narrow} local.set $to local.get 1 {narrow} local.set $from
                local.get 2 {narrow} local.set $count {operator})
              (func (export "digest") (result i64) (local $i i32) (local $sum i64) {} (local.get $sum)))"#,
            each(setup),
            each(&digest),
        )
    }
}

struct Guest {
    store: Store<()>,
    instance: Instance,
}

impl Guest {
    fn new(module: &Module) -> Result<Self> {
        let mut store = Store::new(module.engine(), ());
        let instance = Instance::new(&mut store, module, &[])?;
        Ok(Self { store, instance })
    }

    fn call<P: WasmParams, R: WasmResults>(&mut self, name: &str, params: P) -> Result<R> {
        self.instance.get_typed_func(&mut self.store, name)?.call(&mut self.store, params)
    }

    /// The trap, if there is one, and all that the operator has left behind.
    fn outcome(&mut self, operands: (i64, i64, i64)) -> Result<(Option<Trap>, i64)> {
        self.call::<_, ()>("reset", ())?;
        let trap = self.call::<_, ()>("run", operands).err().map(Error::downcast).transpose()?;
        Ok((trap, self.call("digest", ())?))
    }
}

fn operands(end: i64) -> Vec<(i64, i64, i64)> {
    let counts = (0..=9).chain([15, 16, 17, 31, 32, 33, 47, 64, 65, 128, 129, 256, 257, 511, 512, 513]);
    let places = |count: i64| {
        let last = end - count;
        let inside = [(20, 20), (20, 21), (21, 20), (3, 20), (20, 3), (0, last), (last, 0)];
        let outside = [(last + 1, 0), (0, last + 1), (0, 1 << 20), (-1, 0), (0, -1), (-count, -count)];
        inside.into_iter().chain(outside).map(move |(to, from)| (to, from, count))
    };
    counts.flat_map(places).chain([(0, 0, -1), (1, 1, -1), (0, 0, 1 << 31)]).collect()
}

/// Checks the operator with a count that only the running code knows, and with some that the compiler does.
fn check(case: Case, end: i64) -> Result<()> {
    let (oracle, compiler) =
        (Config::new().tier(Tier::Interpreter).clone(), Config::new().tier(Tier::Compiler).clone());
    let (oracle, compiler) = (Engine::new(&oracle)?, Engine::new(compiler.clone().verify_compiler(true))?);
    for known in [None, Some(0), Some(3), Some(16), Some(33)] {
        let constant = |count| format!("({}.const {count})", case.index);
        let text = known.map_or(case.text(), |count| case.text().replace("(local.get $count)", &constant(count)));
        let mut expected = Guest::new(&Module::new(&oracle, &text)?)?;
        let mut guest = Guest::new(&Module::new(&compiler, &text)?)?;
        let all = || operands(end).into_iter().filter(|&(.., count)| known.is_none_or(|known| known == count));
        for is_dropped in [false, true] {
            for operands in all().filter(|&(.., count)| !is_dropped || count < 4) {
                let context = format!("{} on {operands:?}, {}, {is_dropped}", case.operator, case.declarations);
                assert_eq!(guest.outcome(operands)?, expected.outcome(operands)?, "{context}");
            }
            guest.call::<_, ()>("drop", ())?;
            expected.call::<_, ()>("drop", ())?;
        }
    }
    let stats = compiler.stats();
    assert!(stats.compilations > 0 && stats.failed_compilations == 0, "{stats:?}");
    Ok(())
}

const FROM_32: &str = "(i32.wrap_i64 (local.get 1))";

/// A function that depends on an `i32`.
fn func_by(number: &str) -> String {
    format!("(select (result funcref) (ref.func $f5) (ref.func $f6) (i32.rem_u {number} (i32.const 3)))")
}

#[test]
fn arrays() -> Result<()> {
    // Each has its type, an element made from the `i32` called N, and an element X as an `i64`.
    let wide = "(i64.mul (i64.extend_i32_u N) (i64.const 0x0102030405060709))";
    let narrow = "(i32.mul N (i32.const 0x01020305))";
    let halves = "(i64.add (i64x2.extract_lane 0 X) (i64.shl (i64x2.extract_lane 1 X) (i64.const 1)))";
    let elements = [
        ("i8", narrow.to_owned(), "(i64.extend_i32_u X)"),
        ("i16", narrow.to_owned(), "(i64.extend_i32_u X)"),
        ("i32", narrow.to_owned(), "(i64.extend_i32_u X)"),
        ("f32", format!("(f32.reinterpret_i32 {narrow})"), "(i64.extend_i32_u (i32.reinterpret_f32 X))"),
        ("i64", wide.to_owned(), "X"),
        ("f64", format!("(f64.reinterpret_i64 {wide})"), "(i64.reinterpret_f64 X)"),
        ("v128", format!("(i64x2.replace_lane 1 (i32x4.splat N) {wide})"), halves),
        ("i31ref", "(ref.i31 N)".to_owned(), "(i64.extend_i32_u (i31.get_u X))"),
        ("funcref", func_by("N"), "(call $value_of X)"),
    ];
    for (ty, make, widen) in elements {
        let get = if matches!(ty, "i8" | "i16") { "array.get_u" } else { "array.get" };
        let (array, to, from, count) =
            ("(global.get $a)", "(local.get $to)", "(local.get $from)", "(local.get $count)");
        let or_null =
            |index| format!("(select (result (ref null $t)) {array} (ref.null $t) (i32.ne {index} (i32.const -1)))");
        let mut operators = vec![
            format!("(array.copy $t $t {} {to} {} {from} {count})", or_null(from), or_null(to)),
            format!("(array.fill $t {} {to} {} {count})", or_null(from), make.replace('N', from)),
        ];
        let segment = match ty {
            "i31ref" => None,
            "funcref" => Some("elem"),
            _ => Some("data"),
        };
        if let Some(segment) = segment {
            operators.push(format!("(array.init_{segment} $t ${segment} {array} {to} {from} {count})"));
            let made = format!("(global.set $new (array.new_{segment} $t ${segment} {from} {count}))");
            let length = "(array.len (global.get $new))";
            operators.push(format!("{made} (array.copy $t $t {array} {to} (global.get $new) (i32.const 0) {length})"));
        }
        for operator in operators {
            let case = Case {
                declarations: format!(
                    "(type $t (array (mut {ty}))) (global $new (mut (ref null $t)) (ref.null $t))
                     (global $a (ref $t) (array.new_default $t (i32.const {ITEMS})))"
                ),
                index: "i32",
                setup: format!("(array.set $t {array} (local.get $i) {})", make.replace('N', "(local.get $i)")),
                operator,
                item: widen.replace('X', &format!("({get} $t {array} (local.get $i))")),
            };
            check(case, ITEMS)?;
        }
    }
    Ok(())
}

#[test]
fn tables() -> Result<()> {
    for (index, at) in [("i32", "(local.get $i)"), ("i64", "(i64.extend_i32_u (local.get $i))")] {
        let count_32 = if index == "i32" { "(local.get $count)" } else { "(i32.wrap_i64 (local.get $count))" };
        let of_funcs = [
            "(table.copy (local.get $to) (local.get $from) (local.get $count))".to_owned(),
            format!("(table.fill (local.get $to) {} (local.get $count))", func_by(FROM_32)),
            format!("(table.init $elem (local.get $to) {FROM_32} {count_32})"),
        ];
        for operator in of_funcs {
            let declarations = format!("(table {index} {ITEMS} funcref)");
            let setup = format!("(table.set {at} {})", func_by("(local.get $i)"));
            check(
                Case { declarations, index, setup, operator, item: format!("(call $value_of (table.get {at}))") },
                ITEMS,
            )?;
        }
        let case = Case {
            declarations: format!("(table {index} {ITEMS} i31ref)"),
            index,
            setup: format!("(table.set {at} (ref.i31 (local.get $i)))"),
            operator: format!("(table.fill (local.get $to) (ref.i31 {FROM_32}) (local.get $count))"),
            item: format!("(i64.extend_i32_u (i31.get_u (table.get {at})))"),
        };
        check(case, ITEMS)?;
    }
    Ok(())
}

#[test]
fn memories() -> Result<()> {
    const END: i64 = 1 << 16;
    for (index, at) in [("i32", "(local.get $i)"), ("i64", "(i64.extend_i32_u (local.get $i))")] {
        let count_32 = if index == "i32" { "(local.get $count)" } else { "(i32.wrap_i64 (local.get $count))" };
        let operators = [
            "(memory.copy (local.get $to) (local.get $from) (local.get $count))".to_owned(),
            format!("(memory.fill (local.get $to) (i32.add {FROM_32} (i32.const 0x1234)) (local.get $count))"),
            format!("(memory.init $data (local.get $to) {FROM_32} {count_32})"),
        ];
        for operator in operators {
            // The items are those at both ends of the memory.
            let far = END - ITEMS;
            let setup = format!("(i32.store8 {at} (local.get $i)) (i32.store8 offset={far} {at} (local.get $i))");
            let item = format!("(i64.add (i64.load8_u {at}) (i64.shl (i64.load8_u offset={far} {at}) (i64.const 8)))");
            check(Case { declarations: format!("(memory {index} 1)"), index, setup, operator, item }, END)?;
        }
    }
    Ok(())
}

#[test]
fn a_segment_is_whole_again_in_an_instance_that_reuses_a_context() -> Result<()> {
    let engine = Engine::new(Config::new().tier(Tier::Compiler))?;
    let text = r#"(module (memory 1) (table 1 funcref) (data $data "x") (elem $elem func $id)
      (global $id (mut i32) (i32.const 0))
      (func $id (result i32) (global.get $id))
      (func (export "drop") (data.drop $data) (elem.drop $elem))
      (func (export "run") (param i32) (result i32)
        (global.set $id (local.get 0))
        (memory.init $data (i32.const 0) (i32.const 0) (i32.const 1))
        (table.init $elem (i32.const 0) (i32.const 0) (i32.const 1))
        (i32.add (i32.load8_u (i32.const 0)) (call_indirect (result i32) (i32.const 0)))))"#;
    let module = Module::new(&engine, text)?;
    for id in 0..6 {
        let mut guest = Guest::new(&module)?;
        for _ in 0..2 {
            assert_eq!(guest.call::<_, i32>("run", id)?, i32::from(b'x') + id);
        }
        if id % 3 == 2 {
            guest.call::<_, ()>("drop", ())?;
            assert_eq!(guest.call::<_, i32>("run", id).unwrap_err().downcast::<Trap>()?, Trap::MemoryOutOfBounds);
        }
    }
    assert!(engine.stats().compilations > 0);
    Ok(())
}
