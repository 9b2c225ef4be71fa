//! What each kind of assertion demands. An error says what was expected and what happened instead.

use crate::session::{Session, Values};
use crate::{component_value, pattern, trap, value};
use anyhow::{Context, anyhow, bail};
use wager::{Error, Result, ThrownException, Trap};
use wast::{QuoteWat, WastExecute, WastRet, Wat};

pub(crate) fn returns(session: &mut Session, action: WastExecute<'_>, expected: &[WastRet<'_>]) -> Result<()> {
    if session.calls_component(&action) {
        return component_returns(session, action, expected);
    }
    let expected = expected.iter().map(pattern::core).collect::<Result<Vec<_>>>()?;
    let actual = session.act(action);
    if let Ok(Values::Core(values)) = &actual
        && values.len() == expected.len()
    {
        let mut all = true;
        for (pattern, value) in expected.iter().zip(values) {
            all &= pattern::matches(session.store(), pattern, value)?;
        }
        if all {
            return Ok(());
        }
    }
    Err(mismatch(&list(expected.into_iter().map(pattern::describe)), actual, session))
}

fn component_returns(session: &mut Session, action: WastExecute<'_>, expected: &[WastRet<'_>]) -> Result<()> {
    let expected = expected.iter().map(component_value::expected).collect::<Result<Vec<_>>>()?;
    let expected = list(expected.iter().map(component_value::describe));
    match session.act(action) {
        Ok(Values::Component(values)) if list(values.iter().map(component_value::describe)) == expected => Ok(()),
        actual => Err(mismatch(&expected, actual, session)),
    }
}

pub(crate) fn traps(actual: Result<Values>, message: &str, session: &mut Session) -> Result<()> {
    match &actual {
        Err(error) if trap::is_called(error, message) => Ok(()),
        _ => Err(mismatch(&format!("the trap {message:?}"), actual, session)),
    }
}

pub(crate) fn exhausts(actual: Result<Values>, session: &mut Session) -> Result<()> {
    traps(actual, &trap::trap_wording(Trap::StackOverflow), session)
}

pub(crate) fn throws(actual: Result<Values>, session: &mut Session) -> Result<()> {
    match actual {
        Err(error) if error.is::<ThrownException>() => Ok(()),
        _ => Err(mismatch("an uncaught exception", actual, session)),
    }
}

/// Decoding and validation are one pass, so a malformed module and an invalid one are not told apart.
pub(crate) fn is_refused(session: &Session, module: QuoteWat<'_>, message: &str) -> Result<()> {
    match session.compile(module) {
        Ok(_) => bail!("expected the module to be refused ({message:?}), got a valid module"),
        Err(_) => Ok(()),
    }
}

pub(crate) fn does_not_link(session: &mut Session, module: Wat<'_>, message: &str) -> Result<()> {
    let expected = format!("a link error ({message:?})");
    let module = session.compile(QuoteWat::Wat(module));
    let module = module.with_context(|| format!("expected {expected}, got a refused module"))?;
    match session.instantiate(&module) {
        Ok(_) => bail!("expected {expected}, got an instance"),
        Err(error) if trap::is_trap(&error) || error.is::<ThrownException>() => {
            Err(mismatch(&expected, Err(error), session))
        }
        Err(_) => Ok(()),
    }
}

fn trap_of(actual: &Result<Values>) -> Option<Trap> {
    actual.as_ref().err()?.downcast_ref().copied()
}

fn mismatch(expected: &str, actual: Result<Values>, session: &mut Session) -> Error {
    let actual = match (trap_of(&actual), actual) {
        (Some(trap), _) => format!("the trap {:?}", trap::trap_wording(trap)),
        (None, Ok(Values::Core(values))) => {
            list(values.iter().map(|value| value::describe_value(session.store(), value)))
        }
        (None, Ok(Values::Component(values))) => list(values.iter().map(component_value::describe)),
        (None, Err(error)) if error.is::<ThrownException>() => "an uncaught exception".to_owned(),
        (None, Err(error)) => format!("an error: {error:#}"),
    };
    anyhow!("expected {expected}, got {actual}")
}

fn list(values: impl Iterator<Item = String>) -> String {
    let values: Vec<_> = values.collect();
    if values.is_empty() { "no results".to_owned() } else { values.join(" ") }
}
