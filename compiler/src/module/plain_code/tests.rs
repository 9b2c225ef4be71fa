//! Whatever the quick way vouches for, the general validator must accept.

use super::{Buffers, Declarations};
use crate::module::{Bodies, FEATURES, FuncIndex, ModuleInfo};
use wasmparser::{
    BinaryReader, FuncToValidate, FunctionBody, Parser, ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

/// Each function has a parameter of each type of number, and the nth has the nth result.
const FUNCTIONS: &str = "
    (func (param i32 i64 f32 f64) unreachable)
    (func (param i32 i64 f32 f64) (result i32) unreachable) (func (param i32 i64 f32 f64) (result i64) unreachable)
    (func (param i32 i64 f32 f64) (result f32) unreachable) (func (param i32 i64 f32 f64) (result f64) unreachable)
    (func) (func (param i32) (result i32) unreachable) (func (result i32 i32) unreachable) (func (param funcref))
    (global (mut i32) (i32.const 0)) (global i64 (i64.const 0)) (global (mut funcref) (ref.null func))
    (type (struct))";
const USUAL: &str = "(memory 1) (table 1 funcref)";

struct Judges {
    info: ModuleInfo,
    resources: ValidatorResources,
    features: WasmFeatures,
}

impl Judges {
    fn new(fields: &str, features: WasmFeatures) -> Self {
        let bytes = wat::parse_str(format!("(module {fields} {FUNCTIONS})")).unwrap();
        let mut validator = Validator::new_with_features(FEATURES);
        let resources = Parser::new(0).parse_all(&bytes).find_map(|payload| {
            let ValidPayload::Func(func, _) = validator.payload(&payload.unwrap()).unwrap() else { return None };
            Some(func.resources)
        });
        let info = ModuleInfo::decode(&bytes, FEATURES, Bodies::Trust).unwrap();
        Self { info, resources: resources.unwrap(), features }
    }

    /// Gives a function that says whether a body is vouched for, and whether it is valid.
    fn judge(&self) -> impl FnMut(u32, &[u8]) -> (bool, bool) {
        let Self { info, resources, features } = self;
        let (declarations, mut buffers) = (Declarations::new(info, *features).unwrap(), Buffers::default());
        move |index, body| {
            let func = FuncIndex::from_u32(index);
            // What follows a body in its module must not complete it.
            let followed = [body, &[0x0b; 9]].concat();
            let is_vouched = declarations.vouch_for(info, func, &followed, body.len(), &mut buffers);
            assert_eq!(is_vouched, declarations.vouch_for(info, func, body, body.len(), &mut buffers), "{body:02x?}");
            let general = FuncToValidate { resources, index, ty: info.funcs[func].ty.as_u32(), features: *features };
            let parsed = FunctionBody::new(BinaryReader::new_features(body, 0, *features));
            let outcome = general.into_validator(Default::default()).validate(&parsed);
            assert!(!is_vouched || outcome.is_ok(), "function {index}, {body:02x?}: {outcome:?}");
            (is_vouched, outcome.is_ok())
        }
    }
}

#[test]
fn each_operator_on_numbers_is_judged_as_the_validator_does() {
    let judges = Judges::new(USUAL, FEATURES);
    let mut judge = judges.judge();
    let accesses = (0x28..=0x3e).flat_map(|opcode| (0..5).map(move |align| vec![opcode, align, 9]));
    let operators = (0x45..=0xc4).map(|opcode| vec![opcode]).chain((0..8).map(|number| vec![0xfc, number]));
    let operands: Vec<Vec<u8>> =
        (0..20).map(|n| if n < 4 { vec![0x20, n] } else { vec![0x20, n / 4 - 1, 0x20, n % 4] }).collect();
    let mut valid = 0;
    for operator in operators.chain(accesses) {
        for (operands, func) in operands.iter().flat_map(|operands| (0..5).map(move |func| (operands, func))) {
            let (is_vouched, is_valid) = judge(func, &[&[0], &operands[..], &operator, &[0x0b]].concat());
            assert_eq!(is_vouched, is_valid, "{operands:02x?} {operator:02x?}");
            valid += usize::from(is_valid);
        }
    }
    assert_eq!(valid, 128 + 8 + 55);
}

#[test]
fn numbers_are_read_up_to_their_width() {
    let judges = Judges::new(USUAL, FEATURES);
    let mut judge = judges.judge();
    for start in [&[0x41][..], &[0x42], &[0x20], &[0x23], &[0x41, 0, 0x28, 0]] {
        for (filler, len, last) in [0x80, 0xff]
            .into_iter()
            .flat_map(|filler| (0..11).flat_map(move |len| (0..=0xff).map(move |last| (filler, len, last))))
        {
            let body = [&[0], start, &vec![filler; len], &[last, 0x1a, 0x0b]].concat();
            let (is_vouched, is_valid) = judge(0, &body);
            assert!(is_vouched == is_valid || !matches!(start, [0x41 | 0x42]), "{body:02x?}");
        }
    }
}

#[test]
fn no_operand_is_lost_from_a_deep_stack() {
    let judges = Judges::new(USUAL, FEATURES);
    let mut judge = judges.judge();
    for (pushed, dropped) in (0..30).flat_map(|pushed| (0..30).map(move |dropped| (pushed, dropped))) {
        let body = [vec![0], [0x20, 3].repeat(pushed), vec![0x1a; dropped], vec![0x0b]].concat();
        assert_eq!(judge(0, &body).0, pushed == dropped && pushed <= 20);
    }
}

fn random_operator(rng: &mut fastrand::Rng) -> Vec<u8> {
    let block_type = [0x40, 0x40, 0x7f, 0x7f, 0x7e, 0x7c, 0x7b, 0x01][rng.usize(..8)];
    match rng.u8(..20) {
        0..=5 => vec![0x20, rng.u8(..4) * rng.u8(..2)],
        6 => vec![rng.u8(0x21..=0x24), rng.u8(..6)],
        7 | 8 => {
            let inner: Vec<_> = (0..rng.u8(..3)).flat_map(|_| random_operator(rng)).collect();
            [&[rng.u8(2..=4), block_type], &inner[..], &[0x0b]].concat()
        }
        9 => vec![rng.u8(0x0c..=0x0d), rng.u8(..3)],
        10 => vec![0x0e, 2, rng.u8(..3), rng.u8(..3), rng.u8(..3)],
        11 => vec![[0x10, 0x12][rng.usize(..2)], rng.u8(..10)],
        12 => vec![[0x11, 0x13][rng.usize(..2)], rng.u8(..11), rng.u8(..8) / 7],
        13 => [&[0xfc, rng.u8(9..13)][..], &[0, 0][..rng.usize(1..3)]].concat(),
        14 => vec![rng.u8(0x3f..=0x40), rng.u8(..8) / 7],
        15 => vec![rng.u8(0x28..=0x3e), rng.u8(..3), 0],
        16 => vec![0x1a],
        _ => vec![[0x00, 0x01, 0x05, 0x0b, 0x0f, 0x1a, 0x1b, 0x45, 0x6a, 0xac][rng.usize(..10)]],
    }
}

/// Valid bodies are changed at random, and those that stay valid are changed further.
#[test]
fn only_valid_bodies_are_vouched_for() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (fields, features, rounds) in [
        (USUAL, FEATURES, 150_000),
        ("(memory i64 1) (table i64 1 funcref)", FEATURES, 20_000),
        ("(table 1 externref)", FEATURES, 20_000),
        (USUAL, FEATURES.difference(WasmFeatures::TAIL_CALL), 20_000),
    ] {
        let judges = Judges::new(fields, features);
        let mut judge = judges.judge();
        let mut bodies = vec![(0, vec![0, 0x0b]), (1, vec![1, 2, 0x7e, 0x20, 0, 0x0b]), (2, vec![0, 0x20, 1, 0x0b])];
        for _ in 0..rounds {
            let (func, mut body) = bodies[rng.usize(..bodies.len())].clone();
            let at = rng.usize(..body.len());
            match rng.u8(..8) {
                0 => body[at] = rng.u8(..),
                1 => body[at] ^= 1 << rng.u8(..8),
                2 => _ = body.drain(at..body.len().min(at + rng.usize(1..4))),
                _ => _ = body.splice(at..at, (0..rng.u8(1..5)).flat_map(|_| random_operator(&mut rng))),
            }
            if judge(func, &body).0 && body.len() < 60 {
                bodies.push((func, body));
            }
        }
        assert!(bodies.len() > rounds / 40, "{}", bodies.len());
    }
}
