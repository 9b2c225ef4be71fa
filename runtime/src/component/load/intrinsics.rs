//! The canonical built-ins of tasks, streams, futures and threads, as a component declares them.

use crate::component::abi::Flat;
use crate::{Result, bail};
use component_parser::component_types::{ComponentAnyTypeId, ComponentValType};
use component_parser::types::TypesRef;
use component_parser::{CanonicalFunction, CanonicalOption, ValType};

/// An end of a stream or a future.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Reader,
    Writer,
}

#[derive(Clone, Copy, Debug)]
pub enum Intrinsic {
    BackpressureInc,
    BackpressureDec,
    TaskReturn,
    TaskCancel,
    ContextGet(u32),
    ContextSet(u32),
    SubtaskDrop,
    SubtaskCancel,
    /// These four serve streams and futures alike, as their type says.
    NewChannel,
    Copy(Side),
    CancelCopy(Side),
    DropEnd(Side),
    NewErrorContext,
    DebugMessage,
    DropErrorContext,
    NewSet,
    Wait {
        is_cancellable: bool,
    },
    Poll {
        is_cancellable: bool,
    },
    DropSet,
    Join,
    Yield {
        is_cancellable: bool,
    },
    ThreadIndex,
    NewThread,
    ResumeLater,
    Suspend {
        is_cancellable: bool,
    },
    /// Runs another thread in this one's place. That must be suspended, unless it is *promoted* if it is ready.
    Switch {
        is_cancellable: bool,
        stays_ready: bool,
        promotes: bool,
    },
}

impl Intrinsic {
    /// Unless it has the option `async`.
    pub fn may_block(self) -> bool {
        matches!(
            self,
            Self::SubtaskCancel
                | Self::Copy(_)
                | Self::CancelCopy(_)
                | Self::Wait { .. }
                | Self::Yield { .. }
                | Self::Suspend { .. }
                | Self::Switch { .. }
        )
    }

    pub fn needs_thread(self) -> bool {
        matches!(
            self,
            Self::ThreadIndex | Self::NewThread | Self::ResumeLater | Self::Suspend { .. } | Self::Switch { .. }
        )
    }
}

#[derive(Clone, Copy)]
pub enum Operand {
    None,
    Results(Option<ComponentValType>),
    Type(ComponentValType),
    Table(u32),
}

pub struct Declared {
    pub intrinsic: Intrinsic,
    pub operand: Operand,
    pub options: Box<[CanonicalOption]>,
    pub params: Vec<Flat>,
    pub results: Vec<Flat>,
}

impl Declared {
    /// `index` is that of the core function that it defines.
    pub fn read(function: CanonicalFunction, types: TypesRef<'_>, index: u32) -> Result<Self> {
        let signature = types[types.core_function_at(index)].unwrap_func();
        let params = signature.params().iter().map(flat).collect::<Result<_>>()?;
        let results = signature.results().iter().map(flat).collect::<Result<_>>()?;
        let (intrinsic, operand, options) = classify(function, types)?;
        Ok(Self { intrinsic, operand, options, params, results })
    }
}

fn flat(ty: &ValType) -> Result<Flat> {
    Ok(match ty {
        ValType::I32 => Flat::I32,
        ValType::I64 => Flat::I64,
        ValType::F32 => Flat::F32,
        ValType::F64 => Flat::F64,
        _ => bail!("a built-in takes a {ty}, which Wager does not support"),
    })
}

fn classify(function: CanonicalFunction, types: TypesRef<'_>) -> Result<(Intrinsic, Operand, Box<[CanonicalOption]>)> {
    use CanonicalFunction as F;
    use Intrinsic as I;
    use Side::{Reader, Writer};

    let value = |index| match types.component_any_type_at(index) {
        ComponentAnyTypeId::Defined(id) => Ok(ComponentValType::Type(id)),
        _ => bail!("the type {index} is not that of a value"),
    };
    let flag = |is_async: bool| is_async.then_some(CanonicalOption::Async).into_iter().collect();
    let with = |intrinsic, options| Ok((intrinsic, Operand::None, options));
    let plain = |intrinsic| with(intrinsic, Box::default());
    let typed = |intrinsic, ty, options| Ok((intrinsic, Operand::Type(value(ty)?), options));
    let switch = |is_cancellable, stays_ready, promotes| plain(I::Switch { is_cancellable, stays_ready, promotes });
    match function {
        F::BackpressureInc => plain(I::BackpressureInc),
        F::BackpressureDec => plain(I::BackpressureDec),
        F::TaskReturn { result, options } => {
            let result = result.map(|ty| match ty {
                component_parser::ComponentValType::Primitive(ty) => Ok(ComponentValType::Primitive(ty)),
                component_parser::ComponentValType::Type(index) => value(index),
            });
            Ok((I::TaskReturn, Operand::Results(result.transpose()?), options))
        }
        F::TaskCancel => plain(I::TaskCancel),
        F::ContextGet { slot, .. } => plain(I::ContextGet(slot)),
        F::ContextSet { slot, .. } => plain(I::ContextSet(slot)),
        F::SubtaskDrop => plain(I::SubtaskDrop),
        F::SubtaskCancel { async_ } => with(I::SubtaskCancel, flag(async_)),
        F::StreamNew { ty } | F::FutureNew { ty } => typed(I::NewChannel, ty, Box::default()),
        F::StreamRead { ty, options } | F::FutureRead { ty, options } => typed(I::Copy(Reader), ty, options),
        F::StreamWrite { ty, options } | F::FutureWrite { ty, options } => typed(I::Copy(Writer), ty, options),
        F::StreamCancelRead { ty, async_ } | F::FutureCancelRead { ty, async_ } => {
            typed(I::CancelCopy(Reader), ty, flag(async_))
        }
        F::StreamCancelWrite { ty, async_ } | F::FutureCancelWrite { ty, async_ } => {
            typed(I::CancelCopy(Writer), ty, flag(async_))
        }
        F::StreamDropReadable { ty } | F::FutureDropReadable { ty } => typed(I::DropEnd(Reader), ty, Box::default()),
        F::StreamDropWritable { ty } | F::FutureDropWritable { ty } => typed(I::DropEnd(Writer), ty, Box::default()),
        F::ErrorContextNew { options } => with(I::NewErrorContext, options),
        F::ErrorContextDebugMessage { options } => with(I::DebugMessage, options),
        F::ErrorContextDrop => plain(I::DropErrorContext),
        F::WaitableSetNew => plain(I::NewSet),
        F::WaitableSetWait { cancellable, memory } => {
            with(I::Wait { is_cancellable: cancellable }, [CanonicalOption::Memory(memory)].into())
        }
        F::WaitableSetPoll { cancellable, memory } => {
            with(I::Poll { is_cancellable: cancellable }, [CanonicalOption::Memory(memory)].into())
        }
        F::WaitableSetDrop => plain(I::DropSet),
        F::WaitableJoin => plain(I::Join),
        F::ThreadYield { cancellable } => plain(I::Yield { is_cancellable: cancellable }),
        F::ThreadIndex => plain(I::ThreadIndex),
        F::ThreadNewIndirect { table_index, .. } => Ok((I::NewThread, Operand::Table(table_index), Box::default())),
        F::ThreadResumeLater => plain(I::ResumeLater),
        F::ThreadSuspend { cancellable } => plain(I::Suspend { is_cancellable: cancellable }),
        F::ThreadSuspendThenResume { cancellable } => switch(cancellable, false, false),
        F::ThreadYieldThenResume { cancellable } => switch(cancellable, true, false),
        F::ThreadSuspendThenPromote { cancellable } => switch(cancellable, false, true),
        F::ThreadYieldThenPromote { cancellable } => switch(cancellable, true, true),
        _ => bail!("Wager does not support the built-ins of shared-everything threads"),
    }
}
