//! Shrinks a failing case by deleting and simplifying its expressions for as long as it still fails.

use crate::tree::{self, Node};
use anyhow::Result;
use wast::parser::{self, ParseBuffer};
use wast::{Wast, WastDirective};

const SIMPLEST: &str = "(i32.const 0) (i32.const 1) (i64.const 0) (f32.const 0) (f64.const 0) (v128.const i64x2 0 0)
    (ref.null none) (unreachable)";

/// `still_fails` is only asked about cases whose modules are valid.
pub fn reduce(case: &str, still_fails: &mut dyn FnMut(&str) -> Result<bool>) -> Result<String> {
    let mut reducer = Reducer { script: tree::parse(case)?, simplest: tree::parse(SIMPLEST)?, still_fails };
    loop {
        let before = reducer.script.clone();
        // Level by level, so that no time goes into the inside of what can be deleted whole.
        let mut level = vec![Vec::new()];
        while !level.is_empty() {
            let mut next = Vec::new();
            for path in level {
                reducer.shrink_list(&path)?;
                let items = list_at(&mut reducer.script, &path).iter().enumerate().rev();
                let lists = items.filter(|(_, item)| matches!(item, Node::List(_)));
                next.extend(lists.map(|(index, _)| [&path[..], &[index]].concat()));
            }
            level = next;
        }
        if reducer.script == before {
            return Ok(tree::print(&before));
        }
    }
}

struct Reducer<'a> {
    script: Vec<Node>,
    simplest: Vec<Node>,
    still_fails: &'a mut dyn FnMut(&str) -> Result<bool>,
}

impl Reducer<'_> {
    fn shrink_list(&mut self, path: &[usize]) -> Result<()> {
        let mut run = list_at(&mut self.script, path).len().next_power_of_two();
        while run > 0 {
            let mut end = list_at(&mut self.script, path).len();
            while end > 0 {
                let items = &list_at(&mut self.script, path)[..end];
                let lists = items.iter().rev().take(run).take_while(|item| matches!(item, Node::List(_))).count();
                if lists > run / 2 {
                    self.attempt(path, end - lists..end, Vec::new())?;
                }
                end -= lists.max(1);
            }
            run /= 2;
        }
        // A script's commands and a module's fields are not expressions.
        if path.len() >= 2 {
            for index in (0..list_at(&mut self.script, path).len()).rev() {
                self.simplify(path, index)?;
            }
        }
        Ok(())
    }

    /// Tries a constant in place of an expression, then each of its operands, then all of them.
    fn simplify(&mut self, path: &[usize], index: usize) -> Result<()> {
        let node = list_at(&mut self.script, path)[index].clone();
        let Node::List(items) = &node else { return Ok(()) };
        let operands: Vec<_> = items.iter().filter(|item| matches!(item, Node::List(_))).cloned().collect();
        let names_something = matches!(items.first(), Some(Node::Atom(op)) if op.ends_with(".get") || op == "call");
        if operands.is_empty() && !names_something {
            return Ok(());
        }
        let mut candidates: Vec<_> = self.simplest.iter().chain(&operands).map(|node| vec![node.clone()]).collect();
        candidates.extend((operands.len() > 1).then_some(operands));
        for candidate in candidates {
            if self.attempt(path, index..index + 1, candidate)? {
                break;
            }
        }
        Ok(())
    }

    fn attempt(&mut self, path: &[usize], range: std::ops::Range<usize>, replacement: Vec<Node>) -> Result<bool> {
        let replaced = range.start..range.start + replacement.len();
        let old: Vec<_> = list_at(&mut self.script, path).splice(range, replacement).collect();
        let text = tree::print(&self.script);
        let is_kept = is_valid(&text) && (self.still_fails)(&text)?;
        if !is_kept {
            list_at(&mut self.script, path).splice(replaced, old);
        }
        Ok(is_kept)
    }
}

fn list_at<'a>(script: &'a mut Vec<Node>, path: &[usize]) -> &'a mut Vec<Node> {
    path.iter().fold(script, |list, index| match &mut list[*index] {
        Node::List(items) => items,
        Node::Atom(_) => unreachable!("a path leads through lists, and only lists below it have changed since"),
    })
}

/// Most candidates are ill-typed, and this is far cheaper than running them.
fn is_valid(case: &str) -> bool {
    let Ok(buffer) = ParseBuffer::new(case) else { return false };
    let Ok(script) = parser::parse::<Wast<'_>>(&buffer) else { return false };
    script.directives.into_iter().all(|command| match command {
        WastDirective::Module(mut module) | WastDirective::ModuleDefinition(mut module) => {
            let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all());
            module.encode().is_ok_and(|bytes| validator.validate_all(&bytes).is_ok())
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use crate::compare::Reference;
    use crate::observe::Outcome;
    use crate::tree;
    use wager::Trap;

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let case = r#"
            (module $m
              (memory 1)
              (func $noise (export "noise") (result i32) (i32.load (i32.const 4)))
              (func (export "run") (param $x i32)
                (i32.store (i32.const 0) (call $noise))
                (block
                  (drop (i32.add (i32.div_u (call $noise) (i32.sub (local.get $x) (local.get $x))) (call $noise))))))
            (invoke "noise")
            (invoke "run" (i32.const 1))
            (invoke "noise")"#;
        let divides_by_zero = |run: Reference<'_>| {
            run.transcript.steps.iter().any(|step| step.outcome == Outcome::Trapped(Trap::IntegerDivisionByZero))
        };
        let reduced = super::reduce(case, &mut |case| Ok(Reference::new(case).is_ok_and(divides_by_zero))).unwrap();
        let expected = r#"
            (module $m (func (export "run") (param $x i32) (drop (i32.div_u (i32.const 0) (i32.const 0)))))
            (invoke "run" (i32.const 1))"#;
        assert_eq!(reduced, tree::print(&tree::parse(expected).unwrap()));
    }
}
