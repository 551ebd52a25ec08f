//! One instance of a component, and the calls into it.

use std::sync::Arc;

use acpkit_core::blueprint::{Blueprint, Handler, Outcome};
use acpkit_core::manifest::{Context, Controls, Manifest};
use acpkit_core::node::NodeContext;
use acpkit_core::tool::{ToolOutput, ToolSpec};
use acpkit_core::{Failure, Fault, text, to_json};
use serde_json::Value;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, Trap, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::Allowance;
use crate::allowance::{Share, Stopwatch};
use crate::bindings::{factory, manifest, nodes, tools};
use crate::convert::{self, lift_all};
use crate::plugin::Linked;
use crate::ticker::Ticking;
use crate::wasi::Ambient;

/// WASI streams and timers that a guest may hold at once.
const MAX_RESOURCES: usize = 10_000;

/// After any [`Fault`] but a `Failure`, or a call that was dropped, an instance must not be used again.
pub struct Instance {
    store: Store<GuestState>,
    manifest: manifest::Guest,
    tools: tools::Guest,
    agent: Option<(factory::Guest, nodes::Guest)>,
    _ticking: Ticking,
}

pub(crate) struct GuestState {
    pub ambient: Ambient,
    pub stopwatch: Arc<Stopwatch>,
    share: Share,
    /// Made when the guest first uses WASI.
    wasi: Option<WasiCtx>,
    table: ResourceTable,
}

impl WasiView for GuestState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: self.wasi.get_or_insert_with(|| self.ambient.wasi()), table: &mut self.table }
    }
}

impl Instance {
    pub(crate) async fn start(linked: &Linked, allowance: &Arc<Allowance>) -> Result<Self, Fault> {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        let (ambient, stopwatch) = (Ambient::new(allowance.clone()), Stopwatch::new(allowance.clone()).into());
        let state = GuestState { ambient, stopwatch, share: Share::take(allowance)?, wasi: None, table };
        let mut store = Store::new(linked.pre.engine(), state);
        store.limiter(|state| &mut state.share);
        store.set_hostcall_fuel(allowance.limits().call_mib.saturating_mul(1 << 20));
        store.epoch_deadline_callback(|store| {
            store.data().ambient.check()?;
            store.data().stopwatch.lap()?;
            // Tokio's own yield lets it attend to input first, so that a cancel gets through.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let _ticking = linked.ticker.ticking();
        let exports = Call::enter(&mut store, None).run(async {
            let instance = linked.pre.instantiate_async(&mut store).await?;
            let agent = match &linked.agent {
                Some((factory, nodes)) => {
                    Some((factory.load(&mut store, &instance)?, nodes.load(&mut store, &instance)?))
                }
                None => None,
            };
            Ok((linked.manifest.load(&mut store, &instance)?, linked.tools.load(&mut store, &instance)?, agent))
        });
        let (manifest, tools, agent) = exports.await?;
        Ok(Self { store, manifest, tools, agent, _ticking })
    }

    pub(crate) async fn describe(&mut self) -> Result<Manifest, Fault> {
        Ok(Call::enter(&mut self.store, None).run(self.manifest.call_describe(&mut self.store)).await?.into())
    }

    /// Has the agent compute its controls for one session. No import but `log` is answered.
    pub async fn controls(&mut self, context: &Context) -> Result<Controls, Fault> {
        let (factory, context) = (&agent(&self.agent)?.0, context.into());
        Ok(Call::enter(&mut self.store, None)
            .run(factory.call_session_controls(&mut self.store, &context))
            .await?
            .into())
    }

    /// Runs the factory, which must come first in each instance of an agent. The graphs are not checked.
    pub async fn build(&mut self, context: &Context, host: Arc<dyn NodeContext>) -> Result<Blueprint, Fault> {
        let (factory, context) = (&agent(&self.agent)?.0, context.into());
        let built = Call::enter(&mut self.store, Some(host)).run(factory.call_build(&mut self.store, &context)).await?;
        let built = built.map_err(Failure::from)?;
        Ok(convert::blueprint(built, self.definitions().await?)?)
    }

    /// The guest's own tools: in an agent, those of the blueprint just built.
    pub async fn definitions(&mut self) -> Result<Vec<Arc<ToolSpec>>, Fault> {
        let definitions = Call::enter(&mut self.store, None).run(self.tools.call_definitions(&mut self.store)).await?;
        Ok(lift_all(definitions)?.into_iter().map(Arc::new).collect())
    }

    /// Runs a node, a command or a router.
    pub async fn run(
        &mut self,
        handler: Handler,
        input: Option<&String>,
        host: Arc<dyn NodeContext>,
    ) -> Result<Outcome, Fault> {
        let nodes = &agent(&self.agent)?.1;
        let outcome =
            Call::enter(&mut self.store, Some(host)).run(nodes.call_run(&mut self.store, handler, input)).await?;
        Ok(outcome.map_err(Failure::from)?.try_into()?)
    }

    /// Folds one step's writes into a channel's value. No import but `log` is answered.
    pub async fn reduce(&mut self, handler: Handler, current: &Value, writes: &[&Value]) -> Result<Value, Fault> {
        let (nodes, current) = (&agent(&self.agent)?.1, to_json(current));
        let writes: Vec<_> = writes.iter().map(to_json).collect();
        let call = Call::enter(&mut self.store, None);
        let reduced = call.run(nodes.call_reduce(&mut self.store, handler, &current, &writes)).await?;
        Ok(convert::json(&reduced.map_err(Failure::from)?, "a reducer's result")?)
    }

    /// Runs one of the guest's own tools. The caller must have checked the arguments against its schema.
    pub async fn call_tool(
        &mut self,
        name: &str,
        arguments: &Value,
        host: Arc<dyn NodeContext>,
    ) -> Result<ToolOutput, Fault> {
        let (call, arguments) = (Call::enter(&mut self.store, Some(host)), to_json(arguments));
        Ok(call.run(self.tools.call_call(&mut self.store, name, &arguments)).await?.map_err(Failure::from)?.into())
    }
}

fn agent<T>(exports: &Option<T>) -> Result<&T, Fault> {
    exports.as_ref().ok_or_else(|| Fault::Fatal("the component describes an agent, but exports no factory".into()))
}

/// One call into a guest, on the clock.
struct Call {
    ambient: Ambient,
    stopwatch: Arc<Stopwatch>,
    allowance: Arc<Allowance>,
}

impl Call {
    /// With no `host`, every import but `log` fails.
    fn enter(store: &mut Store<GuestState>, host: Option<Arc<dyn NodeContext>>) -> Self {
        store.set_epoch_deadline(1);
        let GuestState { ambient, stopwatch, share, .. } = store.data();
        ambient.enter(host);
        stopwatch.start();
        Self { ambient: ambient.clone(), stopwatch: stopwatch.clone(), allowance: share.allowance.clone() }
    }

    async fn run<T>(self, call: impl Future<Output = wasmtime::Result<T>>) -> Result<T, Fault> {
        let returned = tokio::select! {
            biased;
            returned = call => returned,
            fault = self.stopwatch.overrun() => Err(fault.into()),
        };
        let (in_time, printed) = (self.stopwatch.stop(), self.ambient.leave());
        self.ambient.check()?;
        let value = returned.map_err(|error| self.explain(&error, &printed))?;
        in_time.map(|()| value)
    }

    fn explain(&self, error: &wasmtime::Error, printed: &[u8]) -> Fault {
        let (limits, cause) = (self.allowance.limits(), error.root_cause().to_string());
        let what = match (error.downcast_ref::<Fault>(), error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>())
        {
            (Some(fault), ..) => return fault.clone(),
            (_, Some(Trap::StackOverflow), _) => return Fault::limit("stack_kib", limits.stack_kib),
            _ if cause.contains("fuel allocated for hostcalls") => return Fault::limit("call_mib", limits.call_mib),
            (.., Some(I32Exit(status))) => format!("exited with status {status}"),
            _ => format!("crashed ({})", text::one_line(&cause, 300)),
        };
        tracing::debug!("{error:?}");
        let printed = String::from_utf8_lossy(printed);
        Fault::Fatal(match text::printable(printed.trim()) {
            printed if printed.is_empty() => format!("the agent {what}"),
            printed => format!("the agent {what}. Its last output:\n{}", text::fenced(&printed)),
        })
    }
}
