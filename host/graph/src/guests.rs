//! The instances of one component within one turn.
//!
//! Tasks in sequence reuse an instance. One that is busy cannot be entered again, so parallel and nested calls
//! get another. One that trapped, or whose call was dropped, is never used again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use acpkit_core::blueprint::Blueprint;
use acpkit_core::manifest::Context;
use acpkit_core::{Digest, Fault, lock};
use acpkit_gate::Scope;
use acpkit_sandbox::{Instance, Plugin};
use acpkit_store::Build;

use crate::task::{Sight, Task};
use crate::{Program, Resources, toolbox};

/// Beside a wait this long, making another instance costs little.
const WORTH_RESTING: Duration = Duration::from_millis(25);

pub(crate) struct Guests {
    resources: Arc<Resources>,
    plugin: Arc<Plugin>,
    /// What each new instance of an agent must build again, and the hash that it must come to.
    build: Option<(Arc<Build>, Digest)>,
    idle: Mutex<Vec<Instance>>,
}

/// An instance on loan. Unless it is given back, it is discarded.
pub(crate) struct Lease<'a> {
    pub instance: Instance,
    guests: &'a Guests,
}

impl Guests {
    pub(crate) fn of_provider(resources: &Arc<Resources>, plugin: Arc<Plugin>) -> Self {
        Self { resources: resources.clone(), plugin, build: None, idle: Mutex::default() }
    }

    pub(crate) fn of_agent(
        resources: &Arc<Resources>,
        build: Arc<Build>,
        program: &Program,
        first: Option<Instance>,
    ) -> Self {
        let (plugin, build) = (resources.component.plugin.clone(), Some((build, program.digest)));
        Self { resources: resources.clone(), plugin, build, idle: Mutex::new(first.into_iter().collect()) }
    }

    /// Awaits a model. Most of a turn goes on that, and a Python instance holds megabytes, so idle ones are let go.
    pub(crate) async fn rest_during<T>(&self, reply: impl Future<Output = T>) -> T {
        let mut reply = std::pin::pin!(reply);
        if !lock(&self.idle).is_empty() {
            if let Ok(reply) = tokio::time::timeout(WORTH_RESTING, &mut reply).await {
                return reply;
            }
            drop(std::mem::take(&mut *lock(&self.idle)));
        }
        reply.await
    }

    pub(crate) async fn lease(&self) -> Result<Lease<'_>, Fault> {
        let idle = lock(&self.idle).pop();
        let instance = match (idle, &self.build) {
            (Some(instance), _) => instance,
            (None, None) => self.plugin.instantiate(&self.resources.allowance).await?,
            (None, Some((build, expected))) => match rebuild(&self.resources, build).await? {
                (instance, program) if program.digest == *expected => instance,
                _ => {
                    return Err(Fault::Fatal(
                        "the factory built a different graph from the same context and answers".into(),
                    ));
                }
            },
        };
        Ok(Lease { instance, guests: self })
    }
}

impl Lease<'_> {
    /// Gives the instance back if the call returned, and passes its result on.
    pub(crate) fn settle<T>(self, result: Result<T, Fault>) -> Result<T, Fault> {
        if matches!(result, Ok(_) | Err(Fault::Failure(_))) {
            lock(&self.guests.idle).push(self.instance);
        }
        result
    }
}

/// Runs the factory in a new instance. A toolkit has none, and gets a graph that holds its tools.
pub(crate) async fn build(
    resources: &Arc<Resources>,
    scope: Arc<Scope>,
    context: &Context,
) -> Result<(Instance, Program), Fault> {
    let mut instance = resources.component.plugin.instantiate(&resources.allowance).await?;
    let built = match resources.component.plugin.manifest.agents[..] {
        [] => instance.definitions().await.map(Blueprint::of_tools),
        _ => instance.build(context, Task::new(resources, &resources.component, scope, Sight::Factory)).await,
    };
    let program = Fault::split(built)?
        .and_then(Program::check)
        .and_then(|program| toolbox::check_program(&program, resources).map(|()| program))
        .map_err(|failure| failure.within("cannot build the agent"))?;
    Ok((instance, program))
}

/// Runs the factory in a new instance, over what it was told the first time.
pub(crate) async fn rebuild(resources: &Arc<Resources>, recorded: &Arc<Build>) -> Result<(Instance, Program), Fault> {
    let scope = Scope::rebuilding(&resources.gate, resources.grants.clone(), recorded.clone());
    // A replay may be of another agent.
    build(resources, scope, &Context { agent: resources.info.name.clone(), ..recorded.context.clone() }).await
}
