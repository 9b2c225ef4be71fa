//! Seeded tests of the canonical ABI, on values of generated types.

use super::{LIBC, OPTIONS, relay, start};
use crate::support::in_each_mode;
use fastrand::Rng;
use wager::component::{Linker, Type, Val};
use wager::{Engine, Result};

const ENCODINGS: [&str; 3] = ["utf8", "utf16", "latin1+utf16"];

/// Types as definitions, each imported under a name so that functions may use it.
#[derive(Default)]
struct Types {
    definitions: String,
    arguments: String,
    count: usize,
}

/// A type's text, and its core values.
type Generated = (String, Vec<&'static str>);

impl Types {
    fn generate(&mut self, rng: &mut Rng, depth: usize) -> Generated {
        let (definition, flat) = match rng.usize(..if depth == 0 { 3 } else { 12 }) {
            0 | 1 => return primitive(rng),
            2 if rng.bool() => (format!("(flags {})", names(rng.usize(1..=32))), vec!["i32"]),
            2 => (format!("(enum {})", names(rng.choice([1, 3, 256, 257]).unwrap())), vec!["i32"]),
            3 | 4 => (format!("(list {})", self.generate(rng, depth - 1).0), vec!["i32"; 2]),
            5 => (
                format!("(map {} {})", rng.choice(["u8", "string", "s64"]).unwrap(), self.generate(rng, depth - 1).0),
                vec!["i32"; 2],
            ),
            kind @ (6 | 7) => {
                let fields: Vec<_> = (0..rng.usize(1..7)).map(|_| self.generate(rng, depth - 1)).collect();
                let field = |(index, (ty, _)): (_, &Generated)| {
                    if kind == 6 { format!("(field \"n{index}\" {ty})") } else { format!(" {ty}") }
                };
                let text: String = fields.iter().enumerate().map(field).collect();
                (
                    format!("({} {text})", if kind == 6 { "record" } else { "tuple" }),
                    fields.into_iter().flat_map(|it| it.1).collect(),
                )
            }
            8 => {
                let payload = self.generate(rng, depth - 1);
                (format!("(option {})", payload.0), join(&[payload]))
            }
            9 => {
                let [ok, err] = [(); 2].map(|()| self.payload(rng, depth));
                let error = if err.0.is_empty() { String::new() } else { format!("(error {})", err.0) };
                (format!("(result {} {error})", ok.0), join(&[ok, err]))
            }
            _ => {
                let cases: Vec<_> = (0..rng.usize(1..5)).map(|_| self.payload(rng, depth)).collect();
                let text: String =
                    cases.iter().enumerate().map(|(index, (ty, _))| format!("(case \"n{index}\" {ty})")).collect();
                (format!("(variant {text})"), join(&cases))
            }
        };
        self.count += 1;
        let n = self.count;
        self.definitions += &format!("(type $d{n} {definition}) (import \"t{n}\" (type $t{n} (eq $d{n})))\n");
        self.arguments += &format!("(with \"t{n}\" (type $t{n}))");
        (format!("$t{n}"), flat)
    }

    fn payload(&mut self, rng: &mut Rng, depth: usize) -> Generated {
        if rng.usize(..4) == 0 { Generated::default() } else { self.generate(rng, depth - 1) }
    }

    /// A component whose export `f` goes through `inner`, and then through a relay.
    fn chain(&self, import: &str, inner: &str, argument: &str, outer: &str) -> String {
        let Self { definitions, arguments, .. } = self;
        format!(
            r#"(component {definitions} {import}
              (component $inner {definitions} {inner}) (component $outer {definitions} {outer})
              (instance $inner (instantiate $inner {arguments} {argument}))
              (instance $outer (instantiate $outer {arguments} (with "f" (func $inner "f"))))
              (export "inner" (func $inner "f")) (export "outer" (func $outer "f")))"#
        )
    }
}

fn primitive(rng: &mut Rng) -> Generated {
    let name =
        rng.choice("bool s8 u8 s16 u16 s32 u32 s64 u64 f32 f64 char string".split(' ').collect::<Vec<_>>()).unwrap();
    let flat = match name {
        "s64" | "u64" => vec!["i64"],
        "f32" | "f64" => vec![name],
        "string" => vec!["i32"; 2],
        _ => vec!["i32"],
    };
    (name.into(), flat)
}

fn names(count: usize) -> String {
    (0..count).map(|index| format!("\"n{index}\" ")).collect()
}

fn join(cases: &[Generated]) -> Vec<&'static str> {
    let longest = cases.iter().map(|case| case.1.len()).max().unwrap();
    let shared = (0..longest).map(|index| {
        let values = cases.iter().filter_map(|case| case.1.get(index).copied());
        values
            .reduce(|a, b| {
                if a == b {
                    a
                } else if a.ends_with("32") && b.ends_with("32") {
                    "i32"
                } else {
                    "i64"
                }
            })
            .unwrap()
    });
    ["i32"].into_iter().chain(shared).collect()
}

fn value(rng: &mut Rng, ty: &Type) -> Val {
    let payload = |rng: &mut Rng, ty: Option<Type>| ty.map(|ty| Box::new(value(rng, &ty)));
    match ty {
        Type::Bool => rng.bool().into(),
        Type::S8 => rng.i8(..).into(),
        Type::U8 => rng.u8(..).into(),
        Type::S16 => rng.i16(..).into(),
        Type::U16 => rng.u16(..).into(),
        Type::S32 => rng.i32(..).into(),
        Type::U32 => rng.u32(..).into(),
        Type::S64 => rng.i64(..).into(),
        Type::U64 => rng.u64(..).into(),
        Type::Float32 => f32::from_bits(rng.u32(..)).into(),
        Type::Float64 => f64::from_bits(rng.u64(..)).into(),
        Type::Char => rng.char(..).into(),
        Type::String => {
            let last = rng.choice(['\x7f', '\u{ff}', '\u{100}', '\u{ffff}', char::MAX]).unwrap();
            (0..rng.usize(..9)).map(|_| rng.char(..=last)).collect::<String>().into()
        }
        Type::List(list) => Val::List((0..rng.usize(..4)).map(|_| value(rng, &list.ty())).collect()),
        Type::Map(map) => {
            Val::Map((0..rng.usize(..4)).map(|_| (value(rng, &map.key()), value(rng, &map.value()))).collect())
        }
        Type::Record(record) => Val::Record(record.fields().map(|it| (it.name.into(), value(rng, &it.ty))).collect()),
        Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|ty| value(rng, &ty)).collect()),
        Type::Variant(variant) => {
            let case = rng.choice(variant.cases()).unwrap();
            Val::Variant(case.name.into(), payload(rng, case.ty))
        }
        Type::Enum(names) => Val::Enum(rng.choice(names.names()).unwrap().into()),
        Type::Option(option) => {
            let ty = rng.bool().then(|| option.ty());
            Val::Option(payload(rng, ty))
        }
        Type::Result(result) if rng.bool() => Val::Result(Ok(payload(rng, result.ok()))),
        Type::Result(result) => Val::Result(Err(payload(rng, result.err()))),
        Type::Flags(flags) => Val::Flags(flags.names().filter(|_| rng.bool()).map(String::from).collect()),
        Type::FixedLengthList(list) => Val::FixedLengthList((0..list.len()).map(|_| value(rng, &list.ty())).collect()),
        Type::Own(_) | Type::Borrow(_) | Type::Future(_) | Type::Stream(_) | Type::ErrorContext => {
            unreachable!("no handles are generated")
        }
    }
}

#[test]
fn values_go_through_two_components_and_back_unchanged() -> Result<()> {
    in_each_mode(|engine| (0..150).try_for_each(|seed| round_trip(engine, seed)))
}

fn round_trip(engine: &Engine, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let mut types = Types::default();
    let (name, flat) = types.generate(rng, seed as usize % 4);
    let ty = format!("(param \"x\" {name}) (result {name})");
    let core = (if flat.len() <= 16 { &flat[..] } else { &["i32"] }, (flat.len() == 1).then(|| flat[0]));
    let [inner, outer] = [(); 2].map(|()| relay(&ty, core, rng.choice(ENCODINGS).unwrap()));
    let text = types.chain(&format!("(import \"f\" (func $f {ty}))"), &inner, "(with \"f\" (func $f))", &outer);

    let mut linker = Linker::<Vec<Val>>::new(engine);
    linker.root().func_new("f", |mut store, _, params, results| {
        results[0] = std::mem::replace(&mut store.data_mut()[0], params[0].clone());
        Ok(())
    })?;
    let (mut store, instance) = start(&linker, &text)?;
    let func = instance.get_func(&mut store, "outer").unwrap();
    let ty = func.ty(&store).results().next().unwrap();
    for _ in 0..12 {
        let [argument, answer] = [(); 2].map(|()| value(rng, &ty));
        *store.data_mut() = vec![answer.clone()];
        let mut results = [Val::Bool(false)];
        func.call(&mut store, std::slice::from_ref(&argument), &mut results)?;
        assert_eq!((&store.data()[0], &results[0]), (&argument, &answer), "seed {seed}");
    }
    Ok(())
}

/// A guest returns whatever bytes. Lifting them to the host must agree with passing them to another component first.
#[test]
fn any_bytes_are_a_value_or_an_error_alike_for_the_host_and_for_a_component() -> Result<()> {
    let linker = Linker::<()>::new(&Engine::default());
    let mut outcomes = [0; 2];
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut types = Types::default();
        let (name, flat) = types.generate(rng, seed as usize % 4);
        let ty = format!("(result {name})");
        // Mostly small and aligned, or nearly all would fail at their first pointer.
        let word = |rng: &mut Rng| {
            [0, 0, 1, 8, 16, rng.u32(..4), 8 * rng.u32(..32), rng.u32(..) >> rng.u32(..32)][rng.usize(..8)]
        };
        let data: String = (0..128).flat_map(|_| word(rng).to_le_bytes()).map(|byte| format!("\\{byte:02x}")).collect();
        let result = (flat.len() == 1).then(|| flat[0]);
        let body =
            result.map_or("(result i32) (i32.const 0)".into(), |ty| format!("(result {ty}) ({ty}.load (i32.const 0))"));
        let inner = format!(
            r#"{LIBC} (core module $m (import "" "memory" (memory 1)) (data (i32.const 0) "{data}") (func (export "f") {body}))
            (core instance $m (instantiate $m (with "" (instance $libc))))
            (func (export "f") {ty} (canon lift (core func $m "f") {OPTIONS} string-encoding={}))"#,
            rng.choice(ENCODINGS).unwrap()
        );
        let text = types.chain("", &inner, "", &relay(&ty, (&[], result), rng.choice(ENCODINGS).unwrap()));
        let [direct, relayed] = ["inner", "outer"].map(|name| {
            let (mut store, instance) = start(&linker, &text).unwrap();
            // The relay has no room for more, so the host must not take more either.
            store.set_hostcall_fuel(1 << 20);
            let mut results = [Val::Bool(false)];
            instance.get_func(&mut store, name).unwrap().call(&mut store, &[], &mut results).ok().map(|()| results)
        });
        assert_eq!(direct, relayed, "seed {seed}");
        outcomes[usize::from(direct.is_some())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count >= 40), "{outcomes:?}");
    Ok(())
}
