//! A blueprint that has been checked, and indexed for running.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use acpkit_core::blueprint::{Action, Blueprint, ChannelSpec, END, Graph, MESSAGES, Node, Reducer, Router, START};
use acpkit_core::tool::ToolSpec;
use acpkit_core::{Digest, Failure, text};

use crate::{reduce, toolbox};

const MAX_PARTS: usize = 100_000;

/// A checked blueprint. It holds no state, so turns and sessions can share it.
pub struct Program {
    pub blueprint: Blueprint,
    /// The hash of the blueprint as the factory returned it.
    pub digest: Digest,
    /// Stands for the agent's tools in the record of a model call.
    pub(crate) toolset: Digest,
    /// The `task` tool, if there are subagents.
    pub(crate) task_tool: Option<Arc<ToolSpec>>,
    indexes: Vec<Index>,
}

#[derive(Default)]
struct Index {
    nodes: HashMap<String, usize>,
    channels: HashMap<String, Reducer>,
    /// By source.
    edges: HashMap<String, Vec<usize>>,
    branches: HashMap<String, Vec<usize>>,
}

/// One of a program's graphs, with its index.
#[derive(Clone, Copy)]
pub(crate) struct Wiring<'a> {
    pub graph: &'a Graph,
    index: &'a Index,
}

impl Program {
    /// Fails, naming the part at fault, if anything refers to what is not there.
    pub(crate) fn check(mut blueprint: Blueprint) -> Result<Self, Failure> {
        let digest = Digest::of_json(&blueprint);
        if blueprint.graphs.is_empty() {
            return Err(Failure::invalid("the factory returned no graph"));
        }
        let parts =
            |graph: &Graph| 1 + graph.nodes.len() + graph.edges.len() + graph.branches.len() + graph.channels.len();
        if blueprint.graphs.iter().map(parts).sum::<usize>() > MAX_PARTS {
            return Err(Failure::invalid(format!("the graphs have over {MAX_PARTS} nodes, edges and channels")));
        }
        for graph in blueprint.graphs.iter_mut().filter(|graph| graph.channels.iter().all(|it| it.name != MESSAGES)) {
            graph.channels.push(ChannelSpec {
                name: MESSAGES.into(),
                reducer: Reducer::Messages,
                initial: None,
                per_turn: false,
            });
        }
        let indexes = blueprint
            .graphs
            .iter()
            .enumerate()
            .map(|(number, graph)| Index::of(graph).map_err(|it| locate(&blueprint, number, it)));
        let indexes = indexes.collect::<Result<_, _>>()?;
        let toolset = Digest::of_json(&(&blueprint.tools, &blueprint.host_tools, &blueprint.subagents));
        let program = Self { task_tool: toolbox::task_tool(&blueprint.subagents), blueprint, digest, toolset, indexes };
        (0..program.indexes.len())
            .try_for_each(|graph| program.check_graph(graph).map_err(|it| locate(&program.blueprint, graph, it)))?;
        for subagent in &program.blueprint.subagents {
            program
                .later(0, subagent.graph)
                .map_err(|it| it.within(format_args!("subagent {}", text::code(&subagent.name))))?;
        }
        Ok(program)
    }

    pub(crate) fn wiring(&self, graph: usize) -> Wiring<'_> {
        Wiring { graph: &self.blueprint.graphs[graph], index: &self.indexes[graph] }
    }

    /// Graphs refer only to later ones, so none can contain itself.
    fn later(&self, from: usize, graph: usize) -> Result<Wiring<'_>, Failure> {
        let exists = (from + 1..self.indexes.len()).contains(&graph);
        exists
            .then(|| self.wiring(graph))
            .ok_or_else(|| Failure::invalid(format!("graph {graph} is not a later graph of the blueprint")))
    }

    fn check_graph(&self, number: usize) -> Result<(), Failure> {
        let wiring = self.wiring(number);
        if !wiring.index.edges.contains_key(START) && !wiring.index.branches.contains_key(START) {
            return Err(Failure::invalid(format!("a graph has no entry: add an edge from `{START}`")));
        }
        wiring.messages_channel(MESSAGES)?;
        for edge in &wiring.graph.edges {
            let place = format_args!("the edge from {} to {}", text::names(&edge.sources), text::code(&edge.target))
                .to_string();
            if edge.sources.is_empty() {
                return Err(Failure::invalid("it has no source").within(place));
            }
            edge.sources
                .iter()
                .try_for_each(|source| wiring.node(source).map(drop))
                .and(wiring.target(&edge.target))
                .map_err(|it| it.within(place))?;
        }
        for branch in &wiring.graph.branches {
            let checked = wiring.node(&branch.source).and_then(|_| match &branch.router {
                Router::Calls { channel, pending, done } => {
                    wiring.messages_channel(channel).and(wiring.target(pending)).and(wiring.target(done))
                }
                Router::Guest(_) => branch.targets.iter().try_for_each(|target| wiring.target(target)),
            });
            checked.map_err(|it| it.within(format_args!("the router after {}", text::code(&branch.source))))?;
        }
        wiring.graph.nodes.iter().try_for_each(|node| {
            self.check_node(number, node).map_err(|it| it.within(format_args!("node {}", text::code(&node.name))))
        })
    }

    fn check_node(&self, graph: usize, node: &Node) -> Result<(), Failure> {
        let wiring = self.wiring(graph);
        node.targets.iter().try_for_each(|target| wiring.target(target))?;
        match &node.action {
            Action::Guest(_) => Ok(()),
            Action::Tools(tools) => wiring.messages_channel(&tools.channel),
            Action::Model(model) => {
                wiring.messages_channel(&model.channel)?;
                model
                    .overrides
                    .iter()
                    .chain(&model.output)
                    .try_for_each(|channel| wiring.value_channel(channel).map(drop))
            }
            Action::Subgraph(inner) => self.later(graph, *inner)?.graph.channels.iter().try_for_each(|inner| {
                match wiring.index.channels.get(&inner.name) {
                    Some(outer) if (*outer == Reducer::Messages) != (inner.reducer == Reducer::Messages) => {
                        Err(Failure::invalid(format!(
                            "the channel {} holds messages in only one of the two graphs",
                            text::code(&inner.name)
                        )))
                    }
                    _ => Ok(()),
                }
            }),
        }
    }
}

/// Says which subgraph or subagent a failure is in.
fn locate(blueprint: &Blueprint, graph: usize, failure: Failure) -> Failure {
    let mut nodes = blueprint.graphs.iter().flat_map(|graph| &graph.nodes);
    let node = nodes.find(|node| matches!(node.action, Action::Subgraph(inner) if inner == graph));
    match (node, blueprint.subagents.iter().find(|subagent| subagent.graph == graph)) {
        _ if graph == 0 => failure,
        (Some(node), _) => failure.within(format_args!("subgraph {}", text::code(&node.name))),
        (_, Some(subagent)) => failure.within(format_args!("subagent {}", text::code(&subagent.name))),
        (None, None) => failure,
    }
}

impl Index {
    fn of(graph: &Graph) -> Result<Self, Failure> {
        let twice =
            |what: &str, name: &str| Failure::invalid(format!("the {what} {} is defined twice", text::code(name)));
        let mut index = Self::default();
        for (place, node) in graph.nodes.iter().enumerate() {
            if [START, END, ""].contains(&&*node.name) {
                return Err(Failure::invalid(format!("a node cannot be named {}", text::code(&node.name))));
            }
            if index.nodes.insert(node.name.clone(), place).is_some() {
                return Err(twice("node", &node.name));
            }
        }
        for channel in &graph.channels {
            if channel.initial.as_ref().is_some_and(|initial| !reduce::suits(channel.reducer, initial)) {
                return Err(Failure::invalid(format!(
                    "the initial value of {} does not suit its reducer",
                    text::code(&channel.name)
                )));
            }
            if index.channels.insert(channel.name.clone(), channel.reducer).is_some() {
                return Err(twice("channel", &channel.name));
            }
        }
        for (place, edge) in graph.edges.iter().enumerate() {
            let sources: HashSet<_> = edge.sources.iter().collect();
            sources.into_iter().for_each(|source| index.edges.entry(source.clone()).or_default().push(place));
        }
        for (place, branch) in graph.branches.iter().enumerate() {
            index.branches.entry(branch.source.clone()).or_default().push(place);
        }
        Ok(index)
    }
}

impl<'a> Wiring<'a> {
    /// None for the start, which runs nothing.
    pub(crate) fn node(self, name: &str) -> Result<Option<&'a Node>, Failure> {
        match self.index.nodes.get(name) {
            Some(place) => Ok(Some(&self.graph.nodes[*place])),
            None if name == START => Ok(None),
            None => Err(unknown("node", name, self.graph.nodes.iter().map(|node| &node.name))),
        }
    }

    pub(crate) fn target(self, name: &str) -> Result<(), Failure> {
        if name == END { Ok(()) } else { self.node(name).map(drop) }
    }

    pub(crate) fn has_channel(self, name: &str) -> bool {
        self.index.channels.contains_key(name)
    }

    pub(crate) fn reducer(self, channel: &str) -> Result<Reducer, Failure> {
        let known = self.graph.channels.iter().map(|channel| &channel.name);
        self.index.channels.get(channel).copied().ok_or_else(|| unknown("channel", channel, known))
    }

    pub(crate) fn messages_channel(self, channel: &str) -> Result<(), Failure> {
        match self.reducer(channel)? {
            Reducer::Messages => Ok(()),
            _ => Err(Failure::invalid(format!("the channel {} does not hold messages", text::code(channel)))),
        }
    }

    pub(crate) fn value_channel(self, channel: &str) -> Result<Reducer, Failure> {
        match self.reducer(channel)? {
            Reducer::Messages => {
                Err(Failure::invalid(format!("the channel {} holds messages, not a value", text::code(channel))))
            }
            reducer => Ok(reducer),
        }
    }

    /// The numbers of the edges that leave a node.
    pub(crate) fn edges_from(self, node: &str) -> &'a [usize] {
        self.index.edges.get(node).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn routers_after(self, node: &str) -> impl Iterator<Item = &'a Router> + use<'a> {
        self.index.branches.get(node).into_iter().flatten().map(move |place| &self.graph.branches[*place].router)
    }
}

pub(crate) fn unknown<T: AsRef<str>>(what: &str, name: &str, known: impl Iterator<Item = T>) -> Failure {
    Failure::not_found(format!(
        "there is no {what} {} (there are: {})",
        text::code(&text::clip(name, 200)),
        text::names(known.take(40))
    ))
}
