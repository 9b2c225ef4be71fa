//! Seeded runs in which calls, cancellations, copies, failures and drops come in any order.

use super::{CALLBACK, STACKFUL, all_features, guest};
use crate::futures::{count_waits, finish, pause};
use crate::support::{assert_fails, with_engine};
use fastrand::Rng;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use wager::component::{Accessor, Component, Linker, StreamReader, TypedFunc};
use wager::{Config, Result, Store, Stress, ensure};

const SEEDS: u64 = 300;
const TYPE: &str = r#"async (param "seed" u32) (param "input" (stream u32)) (result u32)"#;

struct Host {
    rng: Rng,
    may_fail: bool,
    may_hang: bool,
    /// Each future has a clone.
    token: Arc<()>,
}

/// Instances that each call the one before, and are lifted in these ways. The first calls the host.
fn chain(ways: [usize; 3]) -> String {
    let lowered = [
        ("next", "lower (func $next)", "(param i32 i32) (result i32)"),
        ("next-async", "lower (func $next) async (memory $memory)", "(param i32 i32 i32) (result i32)"),
    ];
    let code = guest(&lowered, include_str!("interleaving.wat"));
    let links = ways.iter().enumerate().map(|(index, &way)| {
        let (name, options) = [("blocking", ""), ("stackful", STACKFUL), ("stackless", CALLBACK)][way];
        format!(
            r#"(component (import "next" (func $next {TYPE})) {code}
              (func (export "run") {TYPE} (canon lift (core func $m "{name}") {options})))
            (instance (instantiate {index} (with "next" (func {index})))) (alias export {index} "run" (func))"#
        )
    });
    format!(r#"(component (import "next" (func {TYPE})) {} (export "run" (func 3)))"#, links.collect::<String>())
}

async fn next(accessor: &Accessor<Host>, (seed, mut input): (u32, StreamReader<u32>)) -> Result<(u32,)> {
    input.close_with(accessor)?;
    let (pauses, fails, _token) = accessor.with(|mut access| {
        let host = access.get();
        let pauses = if host.may_hang && host.rng.bool() { u32::MAX } else { host.rng.u32(..4) };
        (pauses, host.may_fail && host.rng.u32(..20) == 0, host.token.clone())
    });
    for _ in 0..pauses {
        pause().await;
    }
    ensure!(!fails, "the host has failed on purpose");
    Ok((seed.wrapping_mul(3),))
}

type Run = TypedFunc<(u32, StreamReader<u32>), (u32,)>;

/// Polls several calls in any order, and gives up on some. Ends when their tasks have.
async fn drive(accessor: &Accessor<Host>, run: Run, mut rng: Rng) -> Result<()> {
    let call = async |seed: u32| {
        let input = accessor.with(|access| StreamReader::new(access, vec![seed; 4]))?;
        assert_eq!(run.call_concurrent(accessor, (seed, input)).await?.0, seed.wrapping_mul(3));
        Result::<()>::Ok(())
    };
    let mut calls: Vec<_> = (0..rng.u32(1..8)).map(|_| Box::pin(call(rng.u32(1..)))).collect();
    for _ in 0..10_000 {
        if calls.is_empty() {
            poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)).await;
            return Ok(());
        }
        let index = rng.usize(..calls.len());
        let polled = poll_fn(|cx| Poll::Ready(calls[index].as_mut().poll(cx))).await?;
        if polled.is_ready() || rng.u32(..40) == 0 {
            drop(calls.swap_remove(index));
        }
        pause().await;
    }
    panic!("the calls do not end");
}

#[test]
fn tasks_in_any_order_neither_hang_nor_leak() -> Result<()> {
    with_engine(all_features(Config::new().stress([Stress::TierUp, Stress::Deopt, Stress::Gc])), |engine| {
        let mut linker = Linker::new(engine);
        linker.root().func_wrap_concurrent("next", |accessor, params| Box::pin(next(accessor, params)))?;
        let chains = [[0, 1, 2], [1, 2, 0], [2, 0, 1], [1, 1, 1], [2, 2, 2]];
        let components =
            chains.map(|ways| Component::new(engine, chain(ways))).into_iter().collect::<Result<Vec<_>>>()?;
        let (mut completed, mut failed, mut abandoned) = (0, 0, 0);
        for seed in 0..SEEDS {
            println!("seed {seed}");
            let (mut rng, token) = (Rng::with_seed(seed), Arc::new(()));
            let is_abandoned = rng.u32(..4) == 0;
            let host =
                Host { rng: rng.fork(), may_fail: rng.u32(..4) == 0, may_hang: is_abandoned, token: token.clone() };
            let mut store = Store::new(engine, host);
            let instance = finish(linker.instantiate_async(&mut store, &components[rng.usize(..components.len())]))?;
            let run = instance.get_typed_func(&mut store, "run")?;
            let work = store.run_concurrent(async |accessor| drive(accessor, run, rng).await);
            if is_abandoned {
                abandoned += u32::from(pin!(work).poll(&mut Context::from_waker(Waker::noop())).is_pending());
            } else {
                // This requires a wakeup after each wait, so a hang fails.
                match count_waits(work).0.flatten() {
                    Ok(()) => {
                        store.assert_concurrent_state_empty();
                        completed += 1;
                    }
                    // The streams of calls that never started are still the host's.
                    outcome => {
                        assert_fails(outcome, "on purpose");
                        failed += 1;
                    }
                }
                assert_eq!(Arc::strong_count(&token), 2);
            }
            drop(store);
            assert_eq!(Arc::strong_count(&token), 1);
        }
        assert!(completed > 100 && failed > 5 && abandoned > 5, "{completed}, {failed}, {abandoned}");
        assert_eq!(engine.stats().deopts > 0, cfg!(compiles));
        Ok(())
    })
}
