//! Finds the functions whose compilation makes a command go wrong, by halving the range that may be compiled.

use anyhow::{Context, Result, ensure};
use std::ops::RangeInclusive;
use std::process::{Command, Stdio};

/// No module may have a function with this index.
const FUNCTION_LIMIT: u32 = 1_000_000;

/// Runs `command` with `{}` replaced by ranges of functions. A run is wrong if its exit status or its standard output
/// differs from those of the run in which nothing is compiled.
pub fn bisect_command(command: &[String]) -> Result<Vec<u32>> {
    ensure!(command.iter().any(|word| word.contains("{}")), "the command needs `--compile-only {{}}`");
    let run = |ranges: &[RangeInclusive<u32>]| {
        let ranges: Vec<_> = ranges.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect();
        let args = command[1..].iter().map(|word| word.replace("{}", &ranges.join(",")));
        let output = Command::new(&command[0]).args(args).stdin(Stdio::null()).output();
        output.map(|output| (output.status, output.stdout)).with_context(|| format!("cannot run {}", command[0]))
    };
    let right = run(&[FUNCTION_LIMIT..=FUNCTION_LIMIT])?;
    bisect(&mut |ranges| Ok(run(ranges)? != right))
}

/// A set of functions that goes wrong, and does not without any one of them: usually one, or a caller with what it
/// inlines.
fn bisect(goes_wrong: &mut dyn FnMut(&[RangeInclusive<u32>]) -> Result<bool>) -> Result<Vec<u32>> {
    let mut with_first = |count: u32, culprits: &[u32]| {
        let first = count.checked_sub(1).map(|last| 0..=last);
        goes_wrong(&first.into_iter().chain(culprits.iter().map(|&index| index..=index)).collect::<Vec<_>>())
    };
    ensure!(with_first(FUNCTION_LIMIT, &[])?, "the command behaves the same whether or not functions are compiled");
    let (mut culprits, mut wrong) = (Vec::new(), FUNCTION_LIMIT);
    // With the culprits so far, the first `wrong` functions go wrong and the first `right` do not.
    loop {
        let mut right = 0;
        while wrong - right > 1 {
            let middle = right.midpoint(wrong);
            if with_first(middle, &culprits)? { wrong = middle } else { right = middle }
        }
        culprits.insert(0, right);
        wrong = right;
        if wrong == 0 || with_first(0, &culprits)? {
            return Ok(culprits);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_exactly_the_functions_that_go_wrong_together() {
        for culprits in [&[0][..], &[4711], &[0, 1], &[3, 90, 999_999]] {
            let found = super::bisect(&mut |ranges| {
                Ok(culprits.iter().all(|index| ranges.iter().any(|range| range.contains(index))))
            });
            assert_eq!(found.unwrap(), culprits);
        }
        assert!(super::bisect(&mut |_| Ok(false)).is_err());
    }
}
