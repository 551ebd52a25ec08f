//! The to-do list that editors show beside a conversation.

use serde::{Deserialize, Serialize};

/// The aliases are the names that langchain-acp gives models.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    #[serde(default, alias = "plan_md", skip_serializing_if = "Option::is_none")]
    pub markdown: Option<String>,
    #[serde(alias = "plan_entries", alias = "todos")]
    pub entries: Vec<PlanEntry>,
}

/// One item of the list. It has no id, so a change replaces the whole plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanEntry {
    pub content: String,
    #[serde(default)]
    pub status: EntryStatus,
    #[serde(default)]
    pub priority: Priority,
}

/// How far an entry has come, in ACP's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
}

/// How much an entry matters, in ACP's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    #[default]
    Medium,
    Low,
}
