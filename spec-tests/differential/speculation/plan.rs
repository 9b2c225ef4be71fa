//! What the functions of one generated module share: their signature, and the knobs that they read.

use crate::Size;
use crate::constant::{Number, pick};
use fastrand::Rng;

const TABLE_LEVELS: usize = 2;
/// Table slots for each level. There are more than a call profile records.
pub const SLOTS: usize = 8;
/// Knobs in memory live from here on, out of reach of generated stores.
const KNOB_ADDRESS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Number(Number),
    /// A `$base` or one of its subtypes.
    Object,
    Any,
}

pub const I32: Type = Type::Number(Number::I32);
pub const I64: Type = Type::Number(Number::I64);
pub const F32: Type = Type::Number(Number::F32);
pub const F64: Type = Type::Number(Number::F64);
pub const V128: Type = Type::Number(Number::V128);
pub const TYPES: [Type; 7] = [I32, I64, F32, F64, V128, Type::Object, Type::Any];

const OBJECTS: &[&str] =
    &["(global.get $a_base)", "(global.get $a_left)", "(global.get $a_leftmost)", "(global.get $a_right)"];
const OTHERS: &[&str] = &["(ref.i31 (i32.const 7))", "(ref.i31 (i32.const -7))", "(global.get $shorts)"];

impl Type {
    pub fn random(rng: &mut Rng) -> Self {
        if rng.u8(..4) == 0 { I32 } else { pick(rng, &TYPES) }
    }

    /// The word for the type in the names of helpers and locals.
    pub fn word(self) -> &'static str {
        match self {
            Self::Number(number) => number.name(),
            Self::Object => "object",
            Self::Any => "any",
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Number(number) => number.name(),
            Self::Object => "(ref null $base)",
            Self::Any => "anyref",
        }
    }

    pub fn constant(self, rng: &mut Rng) -> String {
        match self {
            Self::Number(number) => number.constant(rng),
            Self::Any if rng.u8(..4) == 0 => pick(rng, OTHERS).to_owned(),
            Self::Object | Self::Any => pick(rng, OBJECTS).to_owned(),
        }
    }

    fn twins(self, rng: &mut Rng) -> [String; 2] {
        match self {
            Self::Number(number) => number.twins(rng),
            _ if rng.u8(..5) == 0 => [self.constant(rng), "(ref.null none)".to_owned()],
            _ => [self.constant(rng), self.constant(rng)],
        }
    }
}

/// A value that stays the same during training, and that one bit of a mask changes.
pub struct Knob {
    pub ty: Type,
    /// An expression that reads it.
    pub read: String,
    /// An expression that is true only while it is changed.
    pub is_changed: String,
}

pub struct Plan {
    /// How many functions each level has. The driver is one level above the last.
    levels: &'static [usize],
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    pub knobs: Vec<Knob>,
    /// Whether functions may use `try`, which the oracle refuses.
    pub legacy_exceptions: bool,
    /// Whether the module that is being made imports a `$far_` twin of each function.
    pub is_linked: bool,
    /// Whether allocations and bulk operators are left for after training. They keep a function out of other instances' code.
    pub is_lean: bool,
    /// The module fields that hold the knobs.
    pub fields: Vec<String>,
    /// For each bit of `$mask`, a statement without a branch that sets a knob or a call target.
    pub setters: Vec<String>,
}

impl Plan {
    pub fn new(rng: &mut Rng, size: Size) -> Self {
        let many = if rng.u8(..5) == 0 { 14 } else { 4 };
        let mut plan = Self {
            levels: match size {
                Size::Small => pick(rng, &[&[1][..], &[2], &[2], &[1, 1]]),
                Size::Full => &[6, 3, 1],
            },
            params: (0..rng.usize(1..=many)).map(|_| Type::random(rng)).collect(),
            results: (0..pick(rng, &[1, 1, 1, 2, many])).map(|_| Type::random(rng)).collect(),
            knobs: Vec::new(),
            legacy_exceptions: rng.u8(..4) == 0,
            is_linked: false,
            is_lean: false,
            fields: Vec::new(),
            setters: Vec::new(),
        };
        for ty in [I32, I32].into_iter().chain(TYPES) {
            plan.add_knob(rng, ty);
        }
        for level in 0..plan.table_levels() {
            plan.add_targets(rng, level);
        }
        plan
    }

    fn add_knob(&mut self, rng: &mut Rng, ty: Type) {
        let (index, text) = (self.setters.len(), ty.text());
        let [steady, changed] = ty.twins(rng);
        let value = self.choice(text, &steady, &changed);
        let address = format!("(i32.const {})", KNOB_ADDRESS + 16 * index);
        let (read, write) = match (rng.u8(..4), ty) {
            (0, I32) => {
                let (load, store) = pick(rng, &[("load8_s", "store8"), ("load16_u", "store16")]);
                (format!("(i32.{load} {address})"), format!("(i32.{store} {address} {value})"))
            }
            (0 | 1, Type::Number(_)) => {
                (format!("({text}.load {address})"), format!("({text}.store {address} {value})"))
            }
            (2, _) => {
                self.fields.push(format!("(type $cell{index} (struct (field (mut {text}))))"));
                self.fields
                    .push(format!("(global $knob{index} (ref $cell{index}) (struct.new $cell{index} {steady}))"));
                let field = format!("$cell{index} 0 (global.get $knob{index})");
                (format!("(struct.get {field})"), format!("(struct.set {field} {value})"))
            }
            _ => {
                self.fields.push(format!("(global $knob{index} (mut {text}) {steady})"));
                (format!("(global.get $knob{index})"), format!("(global.set $knob{index} {value})"))
            }
        };
        let is_changed = format!("(i64.ne (call $bits_of_{0} {read}) (call $bits_of_{0} {steady}))", ty.word());
        let is_changed = match ty {
            I32 | I64 => format!("({text}.ne {read} {steady})"),
            Type::Object => format!("(i32.eqz (ref.eq {read} {steady}))"),
            Type::Any => format!("(ref.is_null {read})"),
            _ => is_changed,
        };
        self.knobs.push(Knob { ty, read, is_changed });
        self.setters.push(write);
    }

    /// Two more bits: one for a level's table slots, one for its function reference.
    fn add_targets(&mut self, rng: &mut Rng, level: usize) {
        let mut target = || format!("(ref.func {})", self.function(rng, level));
        let slots = (0..SLOTS).map(|slot| {
            let value = self.choice("funcref", &target(), &target());
            format!("(table.set $table (i32.const {}) {value})", level * SLOTS + slot)
        });
        let slots = slots.collect();
        let (steady, changed) = (target(), target());
        self.setters.push(slots);
        self.fields.push(format!("(global $target{level} (mut (ref null $work)) {steady})"));
        self.setters
            .push(format!("(global.set $target{level} {})", self.choice("(ref null $work)", &steady, &changed)));
    }

    /// Chooses by the bit of the setter that is added next.
    fn choice(&self, ty: &str, steady: &str, changed: &str) -> String {
        let bit = format!("(i32.and (local.get $mask) (i32.const {}))", 1 << self.setters.len());
        format!("(select (result {ty}) {changed} {steady} {bit})")
    }

    pub fn driver_level(&self) -> usize {
        self.levels.len()
    }

    /// How many of the levels, from the lowest, can be called indirectly.
    pub fn table_levels(&self) -> usize {
        self.levels.len().min(TABLE_LEVELS)
    }

    /// The name of any one function of `level`.
    pub fn function(&self, rng: &mut Rng, level: usize) -> String {
        let far = if self.is_linked && rng.u8(..4) > 0 { "far_" } else { "" };
        format!("${far}work{level}_{}", rng.usize(..self.levels[level]))
    }

    /// The level and name of every function. Functions only call those of a lower level, so every call ends.
    pub fn functions(&self) -> impl Iterator<Item = (usize, String)> {
        let level = |(level, &count)| (0..count).map(move |index| (level, format!("$work{level}_{index}")));
        self.levels.iter().enumerate().flat_map(level)
    }
}

pub fn list(types: &[Type]) -> String {
    types.iter().map(|ty| ty.text()).collect::<Vec<_>>().join(" ")
}
