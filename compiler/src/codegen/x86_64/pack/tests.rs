use super::decode::{Flow, decode};
use super::{Frequency, IDLE_PREFIX, pack};
use crate::abi::{CODE_ALIGNMENT, TrapCode};
use crate::artifact::{Artifact, CallSite, Relocation, Symbol, TrapSite};
use crate::codegen::x86_64::can_patch_while_running;

const MOV: [u8; 3] = [0x48, 0x89, 0xc8];
const TEST: [u8; 2] = [0x85, 0xc0];
const RET: [u8; 1] = [0xc3];
const UD2: [u8; 2] = [0x0f, 0x0b];

fn relative(opcode: &[u8], distance: i32) -> Vec<u8> {
    [opcode, &distance.to_le_bytes()].concat()
}

fn packed(parts: &[&[u8]]) -> Vec<u8> {
    let mut artifact = Artifact { code: parts.concat(), ..Artifact::default() };
    pack(&mut artifact, &[], &[]).unwrap();
    artifact.code
}

fn find(code: &[u8], bytes: &[u8]) -> usize {
    code.windows(bytes.len()).position(|window| window == bytes).unwrap()
}

/// Where the 32-bit field at `field` leads, counted from `base`.
fn follow(code: &[u8], field: usize, base: usize) -> usize {
    base.wrapping_add_signed(i32::from_le_bytes(*code[field..].first_chunk().unwrap()) as isize)
}

#[test]
fn instructions_have_their_lengths() {
    let cases: [(&str, &[u8], Option<u8>); 14] = [
        ("push r15", &[0x41, 0x57], None),
        ("mov eax, [rsp+8]", &[0x8b, 0x44, 0x24, 8], None),
        ("mov eax, [r13+0]", &[0x41, 0x8b, 0x45, 0], None),
        ("lea eax, [rcx*4+1]", &[0x8d, 0x04, 0x8d, 1, 0, 0, 0], None),
        ("mov word [rax], 1", &[0x66, 0xc7, 0x00, 1, 0], None),
        ("movabs rax, 1", &[0x48, 0xb8, 1, 0, 0, 0, 0, 0, 0, 0], None),
        ("test ecx, 1", &[0xf7, 0xc1, 1, 0, 0, 0], None),
        ("div ecx", &[0xf7, 0xf1], None),
        ("lock cmpxchg [rdi], ecx", &[0xf0, 0x0f, 0xb1, 0x0f], None),
        ("vpshufd xmm0, xmm1, 3", &[0xc5, 0xf9, 0x70, 0xc1, 3], None),
        ("vpinsrd xmm0, xmm1, eax, 1", &[0xc4, 0xe3, 0x71, 0x22, 0xc0, 1], None),
        ("vcvtudq2ps xmm0, xmm1", &[0x62, 0xf1, 0x7f, 0x08, 0x7a, 0xc1], None),
        ("vcmpps xmm0, xmm0, [rip], 1", &[0xc5, 0xf8, 0xc2, 0x05, 0, 0, 0, 0, 1], Some(4)),
        ("jne", &[0x0f, 0x85, 0, 0, 0, 0], Some(2)),
    ];
    for (name, bytes, relative_field) in cases {
        let encoding = decode(&[bytes, &[0; 16]].concat()).unwrap();
        assert_eq!((usize::from(encoding.length), encoding.relative_field), (bytes.len(), relative_field), "{name}");
        assert_eq!(decode(&bytes[..bytes.len() - 1]), None, "{name}, cut short");
    }
    assert_eq!(decode(&TEST).unwrap().flow, Flow::Fusible);
}

#[test]
fn only_immediates_that_fit_become_bytes() {
    for (value, expected) in
        [(127, &[0x83, 0xc1, 0x7f][..]), (-128, &[0x83, 0xc1, 0x80]), (128, &[0x81, 0xc1, 0x80, 0])]
    {
        assert!(packed(&[&relative(&[0x81, 0xc1], value), &RET]).starts_with(expected), "{value}");
    }
}

#[test]
fn a_jump_reaches_its_target_at_every_distance() {
    let mut forms = [0; 2];
    for moves in 0..60 {
        let between = MOV.repeat(moves);
        let forward = packed(&[&relative(&[0x0f, 0x84], between.len() as i32), &between, &UD2]);
        let is_short = forward[0] == 0x74;
        let target =
            if is_short { 2usize.wrapping_add_signed(forward[1].cast_signed().into()) } else { follow(&forward, 2, 6) };
        assert_eq!((target, is_short), (find(&forward, &UD2), between.len() <= 127));
        forms[usize::from(is_short)] += 1;

        let backward = packed(&[&between, &relative(&[0xe9], -5 - between.len() as i32)]);
        let at = backward.iter().position(|byte| matches!(byte, 0xe9 | 0xeb)).unwrap();
        match backward[at] {
            0xeb => assert_eq!(isize::from(backward[at + 1].cast_signed()), -2 - at as isize),
            _ => assert_eq!(follow(&backward, at + 1, at + 5), 0),
        }
    }
    assert_eq!(forms, [17, 43]);
}

#[test]
fn a_test_and_its_branch_stay_off_the_boundaries() {
    let mut padded = 0;
    for moves in 0..32 {
        let code = packed(&[&MOV.repeat(moves), &TEST, &relative(&[0x0f, 0x84], 0), &UD2]);
        let start = find(&code, &[0x85, 0xc0, 0x74, 0]) as u32;
        assert_eq!(start / CODE_ALIGNMENT, (start + 4) / CODE_ALIGNMENT);
        padded += usize::from(code.contains(&IDLE_PREFIX));
    }
    assert_eq!(padded, 4);
}

#[test]
fn side_tables_follow_their_instructions() {
    for moves in 0..32 {
        let head = [relative(&[0xe9], 0), MOV.repeat(moves)].concat();
        let returns = head.len() as u32 + 5;
        let mut artifact = Artifact {
            code: [&head, &relative(&[0xe8], 0)[..], &RET, &UD2].concat(),
            relocations: vec![Relocation { offset: returns - 4, symbol: Symbol::Start }],
            traps: vec![TrapSite { offset: returns + 1, code: TrapCode::StackOverflow, position: None }],
            calls: vec![CallSite {
                offset: returns,
                position: None,
                frame_bytes: 0,
                handler: Some(returns + 1),
                roots: Vec::new(),
            }],
            ..Artifact::default()
        };
        pack(&mut artifact, &[], &[]).unwrap();
        let (call, trap) = (find(&artifact.code, &[0xe8]) as u32, find(&artifact.code, &UD2) as u32);
        assert_eq!((artifact.relocations[0].offset, artifact.calls[0].offset), (call + 1, call + 5));
        assert_eq!((artifact.traps[0].offset, artifact.calls[0].handler), (trap, Some(trap)));
        assert!(can_patch_while_running(call as usize + 1));
    }
}

#[test]
fn tables_and_constants_move_to_the_end() {
    const LEA: [u8; 3] = [0x48, 0x8d, 0x05];
    const LOAD: [u8; 3] = [0x0f, 0x28, 0x05];
    let switch = [relative(&LEA, 2), vec![0xff, 0xe0], relative(&[], 8), relative(&[], 16)].concat();
    let code = [&switch, &relative(&LOAD, 8)[..], &RET, &UD2, &[0; 5], &[7; 16]].concat();
    let mut artifact = Artifact { code, ..Artifact::default() };
    pack(&mut artifact, std::slice::from_ref(&(0..switch.len() as u32)), &[]).unwrap();

    let code = &artifact.code;
    let (table, load, trap) = (follow(code, 3, 7), find(code, &LOAD), find(code, &UD2));
    assert!(table > trap);
    assert_eq!([follow(code, table, table), follow(code, table + 4, table)], [load, trap]);
    let constant = follow(code, load + 3, load + 7);
    assert_eq!((&code[constant..], constant % 16), (&[7; 16][..], 0));
}

/// Each part has its own frequency, and that of its branch.
fn with_frequencies(parts: &[(&[u8], f32, f32)], artifact: &mut Artifact) {
    let mut frequencies = Vec::new();
    for &(bytes, runs, jumps) in parts {
        let start = artifact.code.len() as u32;
        artifact.code.extend(bytes);
        frequencies.push((start..artifact.code.len() as u32, Frequency { runs, jumps }));
    }
    pack(artifact, &[], &frequencies).unwrap();
}

#[test]
fn a_loop_is_rotated_so_that_it_ends_in_its_test() {
    let mut artifact = Artifact::default();
    let header = [&TEST[..], &relative(&[0x0f, 0x84], 8)].concat();
    let latch = [&MOV[..], &relative(&[0xe9], -16)].concat();
    with_frequencies(&[(&MOV, 1.0, 0.0), (&header, 9.0, 1.0), (&latch, 8.0, 0.0), (&RET, 1.0, 0.0)], &mut artifact);
    assert_eq!(artifact.code[..13], [&MOV[..], &[0xeb, 3], &MOV, &TEST, &[0x75, 0xf9], &RET].concat());
}

#[test]
fn a_rare_arm_moves_out_of_the_way_with_its_traps() {
    const RARE_LOAD: [u8; 2] = [0x8b, 0x07];
    const USUAL_LOAD: [u8; 2] = [0x8b, 0x06];
    let site = |offset, code| TrapSite { offset, code, position: None };
    let traps = vec![site(8, TrapCode::NullReference), site(10, TrapCode::MemoryOutOfBounds)];
    let mut artifact = Artifact { traps, ..Artifact::default() };
    let test = [&TEST[..], &relative(&[0x0f, 0x84], 2)].concat();
    let join = [&USUAL_LOAD[..], &RET].concat();
    with_frequencies(&[(&test, 10.0, 1.0), (&RARE_LOAD, 1.0, 0.0), (&join, 10.0, 0.0)], &mut artifact);
    assert_eq!(artifact.code[..11], [&TEST[..], &[0x75, 3], &join, &RARE_LOAD, &[0xeb, 0xf9]].concat());
    let traps: Vec<_> = artifact.traps.iter().map(|trap| (trap.offset, trap.code)).collect();
    assert_eq!(traps, [(4, TrapCode::MemoryOutOfBounds), (7, TrapCode::NullReference)]);
}

#[test]
fn code_that_is_not_understood_is_left_alone() {
    let into_an_instruction = [&relative(&[0xe9], 1)[..], &MOV, &RET].concat();
    for code in [vec![0x0f, 0x05, 0xc3], into_an_instruction] {
        let mut artifact = Artifact { code: code.clone(), ..Artifact::default() };
        assert_eq!((pack(&mut artifact, &[], &[]), artifact.code), (None, code));
    }
}
