//! Turns a case and what the interpreter made of it into an ordinary script, which any runtime can check.

use crate::observe::{ExportName, MemoryImage, Outcome, Transcript};
use std::collections::BTreeMap;
use wager_spec_tests::trap_wording;

const DIGEST_FACTOR: u64 = 0x100_0000_01b3;

/// Each call becomes an assertion on its outcome, followed by one for each global that it changed.
pub fn with_assertions(case: &str, transcript: &Transcript) -> String {
    let (mut lines, mut known) = (Vec::new(), &BTreeMap::new());
    for step in &transcript.steps {
        if step.ran_out() {
            return lines.join("\n") + "\n";
        }
        let command = crate::tree::first_expression(&case[step.offset..]);
        lines.push(match &step.outcome {
            Outcome::Returned(_) if step.called.is_none() => command.to_owned(),
            // Scripts have no pattern for a reference to an exception.
            Outcome::Returned(values) if values.iter().any(|value| value == "(ref.exn)") => command.to_owned(),
            Outcome::Returned(values) => format!("(assert_return {command} {})", values.join(" ")),
            Outcome::Trapped(trap) => format!("(assert_trap {command} {:?})", trap_wording(*trap)),
            Outcome::Threw => format!("(assert_exception {command})"),
        });
        for (name, value) in &step.globals {
            if known.get(name) != Some(value) && value != "(ref.exn)" {
                lines.push(format!("(assert_return (get ${} {}) {value})", name.instance, quoted(&name.field)));
            }
        }
        known = &step.globals;
    }
    lines.extend(transcript.memories.iter().map(|(name, image)| memory_assertion(name, image)));
    lines.join("\n") + "\n"
}

/// A string in the text format.
pub fn quoted(name: &str) -> String {
    let escape =
        |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("\\{byte:02x}") };
    format!("\"{}\"", name.bytes().map(escape).collect::<String>())
}

/// Scripts cannot look at a memory, so a second module imports it and folds it into one number.
fn memory_assertion(name: &ExportName, image: &MemoryImage) -> String {
    let words = image.bytes.as_chunks().0.iter().rev().map(|word| u64::from_le_bytes(*word));
    let digest = words.fold(1, |digest: u64, word| (digest.rotate_left(5) ^ word).wrapping_mul(DIGEST_FACTOR));
    let (instance, field) = (&name.instance, quoted(&name.field));
    let index = if image.is_64 { "i64" } else { "i32" };
    let shared = image.shared_maximum.map_or(String::new(), |maximum| format!(" {maximum} shared"));
    format!(
        r#"(register "observed" ${instance})
(module
  (import "observed" {field} (memory {index} 0{shared}))
  (func (export "digest") (result i64)
    (local $at {index}) (local $digest i64)
    (local.set $at ({index}.shl (memory.size) ({index}.const 16)))
    (local.set $digest (i64.const 1))
    (loop $words
      (drop (br_if 1 (local.get $digest) ({index}.eqz (local.get $at))))
      (local.set $at ({index}.sub (local.get $at) ({index}.const 8)))
      (local.set $digest (i64.xor (i64.rotl (local.get $digest) (i64.const 5)) (i64.load (local.get $at))))
      (local.set $digest (i64.mul (local.get $digest) (i64.const {DIGEST_FACTOR})))
      (br $words))
    (unreachable)))
(assert_return (invoke "digest") (i64.const {digest}))"#
    )
}
