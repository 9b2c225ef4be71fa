//! Walks a script's directives, starts and joins its threads, and keeps the score.

use crate::assertion;
use crate::session::{Budget, Session};
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, Scope, ScopedJoinHandle};
use wager::{Engine, Result};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Span;
use wast::{Wast, WastDirective, WastThread};

pub(crate) struct Failure {
    pub span: Span,
    /// One line.
    pub message: String,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub passed: u64,
    pub failures: Vec<Failure>,
}

impl Outcome {
    fn fail(&mut self, span: Span, message: &str) {
        self.failures.push(Failure { span, message: message.lines().map(str::trim).collect::<Vec<_>>().join(" ") });
    }

    fn merge(&mut self, other: Self) {
        self.passed += other.passed;
        self.failures.extend(other.failures);
    }
}

pub(crate) fn run(engine: &Engine, budget: Budget, text: &str) -> Outcome {
    let mut outcome = Outcome::default();
    let mut lexer = Lexer::new(text);
    // The official test of names is full of bidirectional controls.
    lexer.allow_confusing_unicode(true);
    let parsed = ParseBuffer::new_with_lexer(lexer).and_then(|buffer| {
        let directives = parser::parse::<Wast<'_>>(&buffer)?.directives;
        match Session::within(engine, budget) {
            Ok(session) => outcome = run_directives(session, directives),
            Err(error) => outcome.fail(Span::from_offset(0), &format!("cannot set up the script: {error:#}")),
        }
        Ok(())
    });
    if let Err(error) = parsed {
        outcome.fail(error.span(), &format!("cannot parse the script: {}", error.message()));
    }
    outcome
}

fn run_directives(session: Session, directives: Vec<WastDirective<'_>>) -> Outcome {
    thread::scope(|scope| {
        let mut walk = Walk { scope, session, threads: BTreeMap::new(), outcome: Outcome::default() };
        for directive in directives {
            let span = directive.span();
            match panic::catch_unwind(AssertUnwindSafe(|| walk.step(directive))) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => walk.outcome.fail(span, &format!("{error:#}")),
                Err(_) => {
                    walk.outcome.fail(span, "the engine panicked, so the rest of the script did not run");
                    break;
                }
            }
        }
        for (_, handle) in walk.threads {
            walk.outcome.merge(join(handle));
        }
        walk.outcome
    })
}

fn join(handle: ScopedJoinHandle<'_, Outcome>) -> Outcome {
    handle.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// The state of one thread of a script.
struct Walk<'scope, 'text> {
    scope: &'scope Scope<'scope, 'text>,
    session: Session,
    /// The threads that this one has started and not yet waited for.
    threads: BTreeMap<&'text str, ScopedJoinHandle<'scope, Outcome>>,
    outcome: Outcome,
}

impl<'text> Walk<'_, 'text> {
    fn step(&mut self, directive: WastDirective<'text>) -> Result<()> {
        use WastDirective::*;
        let session = &mut self.session;
        let verdict = match directive {
            Module(_) | ModuleDefinition(_) | ModuleInstance { .. } | Register { .. } | Invoke(_) => {
                return session.perform(directive).map(drop);
            }
            Thread(thread) => return self.start(thread),
            Wait { thread, .. } => return self.wait(thread.name()),
            AssertReturn { exec, results, .. } => assertion::returns(session, exec, &results),
            AssertTrap { exec, message, .. } => assertion::traps(session.act(exec), message, session),
            AssertExhaustion { call, .. } => assertion::exhausts(session.invoke(&call), session),
            AssertException { exec, .. } => assertion::throws(session.act(exec), session),
            AssertMalformed { module, message, .. }
            | AssertMalformedCustom { module, message, .. }
            | AssertInvalid { module, message, .. }
            | AssertInvalidCustom { module, message, .. } => assertion::is_refused(session, module, message),
            AssertUnlinkable { module, message, .. } => assertion::does_not_link(session, module, message),
            AssertSuspension { .. } => anyhow::bail!("cannot run assert_suspension: Wager has no stack switching"),
        };
        verdict.map(|()| self.outcome.passed += 1)
    }

    fn start(&mut self, thread: WastThread<'text>) -> Result<()> {
        let name = thread.name.name();
        anyhow::ensure!(!self.threads.contains_key(name), "thread ${name} is already running");
        let session = self.session.for_thread(thread.shared_module)?;
        let handle = thread::Builder::new().spawn_scoped(self.scope, || run_directives(session, thread.directives))?;
        self.threads.insert(name, handle);
        Ok(())
    }

    fn wait(&mut self, name: &str) -> Result<()> {
        let handle = self.threads.remove(name).ok_or_else(|| anyhow::anyhow!("no thread ${name} is running"))?;
        self.outcome.merge(join(handle));
        Ok(())
    }
}
