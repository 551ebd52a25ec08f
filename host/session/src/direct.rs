//! Calling a component's tools from outside its graph, as an MCP client does.

use std::sync::Arc;

use acpkit_core::event::{self, Event, Stop, TurnKind};
use acpkit_core::message::{Message, ToolCall};
use acpkit_core::tool::ToolSpec;

use crate::turn::Turn;
use crate::{Session, SessionError};

impl Session {
    /// The tools that the agent's component and its providers supply.
    pub async fn guest_tools(&self) -> Result<Vec<Arc<ToolSpec>>, SessionError> {
        Ok(self.idle_engine().await?.guest_tools())
    }

    /// Calls one of [`guest_tools`](Self::guest_tools) in a turn of its own, through the gate.
    pub fn call_tool(
        self: &Arc<Self>,
        call: ToolCall,
    ) -> impl Future<Output = Result<Arc<Message>, SessionError>> + Send + use<> {
        self.start(|session, cancel| async move {
            let (_hold, controls) = (session.log.hold().await?, session.controls().await?);
            session.check_settings()?;
            let turn = Turn::new(&session, &controls);
            let component = session.agent.component.plugin.digest;
            let mut answer = None;
            session.log.append(Event::TurnBegan(event::Turn { kind: TurnKind::Aside, component }));
            let work = async {
                answer = turn.start_engine(&controls).await?.call_tool(call).await?.pop();
                Ok(Stop::Done)
            };
            let stop = turn.conduct(work, cancel).await?.stop;
            answer.ok_or_else(|| {
                SessionError::Failed(match stop {
                    Stop::Waiting => "the tool has a question, and this client cannot show forms".into(),
                    Stop::Exhausted => "the tool has used up a budget; raise it under [budgets] in config.toml".into(),
                    _ => "the call was cancelled".into(),
                })
            })
        })
    }
}
