//! Calls: inlined bodies, real calls, and the edges of exceptions.

use super::*;
use crate::abi::StoreCells;
use crate::artifact::Position;
use crate::module::FuncIndex;
use crate::region::{Region, ScopeId};
use std::mem::offset_of;

/// One call instruction, while its alternatives are built. Each adds an edge that carries its results.
pub(super) struct Site {
    args: Values,
    is_tail: bool,
    /// What a callee owes to this body and its callers. The state is filled in when it is first needed.
    caller: Caller,
    results: Vec<Edge>,
}

impl<'r> Builder<'_, 'r> {
    pub(super) fn call(&mut self, dst: Slot, call: &Call) -> Built {
        self.stress_guard(self.body.pc)?;
        self.count_deferred_call()?;
        let caller = if call.is_tail {
            self.body.caller
        } else {
            let handler = call.handler.map(|handler| (self.outer_bodies.len(), handler)).or(self.body.caller.handler);
            Caller { state: None, position: self.position(), handler }
        };
        let mut site = Site { args: self.operands(call.args), is_tail: call.is_tail, caller, results: Vec::new() };
        match call.callee {
            Callee::Direct(func) if self.module.is_imported(func) => self.imported_call(&mut site, func)?,
            Callee::Direct(func) => self.known_call(&mut site, func)?,
            callee => self.indirect_call(&mut site, callee)?,
        }
        if call.is_tail {
            self.body.returns.append(&mut site.results);
        } else if let Some(results) = self.join(site.results) {
            dst.sequence(&call.callee.signature(self.module).results)
                .zip(results)
                .for_each(|((slot, _), value)| self.set(slot, value));
        }
        Ok(())
    }

    pub(super) fn known_call(&mut self, site: &mut Site, func: FuncIndex) -> Built {
        let callee = FuncId { func, ..self.body.function.id };
        let id = self.planned_body(callee).filter(|_| self.may_grow());
        let scope = self.request.region.zip(self.inlined_scope(func));
        if id.is_none() && scope.is_none() || self.block.is_none() {
            return self.real_call(site, CallTarget::Direct(func), None);
        }
        self.inline(site, callee, id, self.body.context, scope)
    }

    pub(super) fn planned_body(&self, callee: FuncId) -> BodyId {
        self.plan.body_for(self.body.id, self.body.pc, callee)
    }

    /// `context` is that of a foreign callee.
    pub(super) fn inline(
        &mut self,
        site: &mut Site,
        callee: FuncId,
        id: BodyId,
        context: Option<Value>,
        scope: Option<(&'r Region, ScopeId)>,
    ) -> Built {
        let FuncId { module, func } = callee;
        if !site.is_tail && site.caller.state.is_none() {
            site.caller.state = Some(self.calling_state()?);
        }
        let function = self.functions.get(callee);
        let scale = self.frequency() / function.calls();
        let start = self.graph.positions.push(Position { module, func, offset: 0, caller: site.caller.position });
        let outer_start = self.graph.bodies.switch(self.graph.nodes.next_key(), Some(start));
        self.module = function.module;
        let body = Body { context, ..Body::new(&mut self.graph, function, id, scale, site.caller) };
        self.outer_bodies.push(std::mem::replace(&mut self.body, body));
        let params = Slot::from_u32(0).sequence(&self.module.func_signature(func).params);
        params.zip(&site.args).for_each(|((slot, _), &arg)| self.set(slot, arg));
        match scope {
            Some((region, scope)) => self.visit_scope(region, scope)?,
            None => self.visit_body()?,
        }
        self.graph.bodies.switch(self.graph.nodes.next_key(), outer_start);
        site.results.append(&mut self.body.returns);
        if let Some(outer) = self.outer_bodies.pop() {
            self.module = outer.function.module;
            self.body = outer;
        }
        Ok(())
    }

    /// A tail call with no arguments but its callee.
    pub(super) fn call_in_place(&mut self, target: CallTarget, callee: Value) -> Built {
        let mut site = Site { args: Values::new(), is_tail: true, caller: self.body.caller, results: Vec::new() };
        self.real_call(&mut site, target, Some(callee))?;
        self.body.returns.append(&mut site.results);
        Ok(())
    }

    pub(super) fn real_call(&mut self, site: &mut Site, target: CallTarget, record: Option<Value>) -> Built {
        let Some(block) = self.block else { return Ok(()) };
        let (target, mut args) = match self.body.context {
            Some(context) => self.prepare_foreign_call(context, target, record),
            None => (target, record.into_iter().collect()),
        };
        args.extend_from_slice(&site.args);
        self.store_fuel();
        // A tail call from a body that is itself called normally just takes the place of that call.
        if site.is_tail && site.caller.state.is_none() {
            self.end(Terminator::TailCall(target, args));
            return Ok(());
        }
        self.may_have_called = true;
        self.polled_block = None;
        self.doubt_contents(block, Writes::Anything);
        let call = self
            .graph
            .append(block, Node { position: site.caller.position, ..Node::new(Op::Call(target), &args, None) });
        if let Some((depth, handler)) = site.caller.handler {
            let [returned, thrown] = [self.frequency(), 0.0].map(|frequency| self.graph.new_block(frequency));
            self.end(Terminator::Invoke([returned, thrown]));
            self.block = Some(thrown);
            let (cells, place) = self.cell_place(Kind::Gc, offset_of!(StoreCells, exception));
            let (exception, null) = (self.value(Op::Read(place), &[cells], Kind::Gc), self.graph.constant(0, Kind::Gc));
            self.effect(Op::Write(place), &[cells, null]);
            self.reload_fuel();
            self.go_to_handler(depth, handler, exception)?;
            self.block = Some(returned);
        }
        let kinds = target.signature(&self.graph).results.iter().zip(0..);
        let results = kinds.map(|(&kind, index)| self.value(Op::Result(index), &[call], kind)).collect();
        self.reload_fuel();
        site.results.extend(self.take_edge(results));
        Ok(())
    }

    fn go_to_handler(&mut self, depth: usize, handler: Handler, exception: Value) -> Built {
        let body = self.outer_bodies.get(depth).unwrap_or(&self.body);
        let live = body.function.liveness()?.at_label(handler.label);
        let values = live
            .iter()
            .zip(body.values_of(live))
            .map(|(slot, value)| if slot == handler.exception { exception } else { value });
        let edge = self.take_edge(values.collect());
        self.outer_bodies
            .get_mut(depth)
            .unwrap_or(&mut self.body)
            .waiting
            .entry(handler.label)
            .or_default()
            .extend(edge);
        Ok(())
    }

    /// A throw that an enclosing body catches is a jump.
    pub(super) fn throw(&mut self, exception: Operand) -> Built {
        let exception = self.get(exception, Kind::Gc);
        if let Some((depth, handler)) = self.body.caller.handler {
            return self.go_to_handler(depth, handler, exception);
        }
        self.store_fuel();
        self.effect(Op::Builtin(Builtin::Throw), &[exception]);
        self.end(Terminator::UNREACHABLE);
        Ok(())
    }
}

impl CallTarget {
    /// How many arguments come before the function's own.
    pub fn addresses(self) -> usize {
        match self {
            Self::Direct(_) => 0,
            Self::Record(_) | Self::OwnRecord(_) | Self::Resume(_) => 1,
            Self::Code(_) => 2,
        }
    }

    pub fn signature<'a>(self, graph: &Graph<'a>) -> &'a Signature {
        let module = graph.module;
        match self {
            Self::Code(index) => graph.signatures[index as usize],
            Self::Direct(func) | Self::Resume(func) => module.func_signature(func),
            Self::Record(ty) | Self::OwnRecord(ty) => module.signature(ty),
        }
    }
}
