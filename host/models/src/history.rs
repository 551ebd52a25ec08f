//! Turns any list of messages into one that providers accept.
//!
//! A cancelled turn, a crash, a change of provider or a careless guest can each leave history that would make
//! every later request fail. Nothing is mended in the log: each request is put right as it is built.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use acpkit_core::message::{Media, Message, Part, Role, Seal, Thought, ToolCall};
use acpkit_core::{Digest, lock};
use serde_json::{Map, Value};

use crate::ModelErrorKind;

const INTERRUPTED: &str = "This call was interrupted before it returned. It may or may not have taken effect.";

pub(crate) enum Entry<'a> {
    /// Never empty.
    User(Vec<Piece<'a>>),
    /// Never without text or a call.
    Assistant(Vec<Said<'a>>),
}

pub(crate) enum Piece<'a> {
    Text(Cow<'a, str>),
    Media(&'a Media),
}

pub(crate) enum Said<'a> {
    Text(&'a str),
    /// Only from the model that is about to be asked.
    Thought(&'a Thought),
    Call(Exchange<'a>),
}

/// A call with its one result.
pub(crate) struct Exchange<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub arguments: Map<String, Value>,
    pub seal: &'a Seal,
    /// Never blank.
    pub result: Cow<'a, str>,
    pub media: Vec<&'a Media>,
    pub failed: bool,
}

impl<'a> Said<'a> {
    pub(crate) fn exchanges(said: &'a [Said<'a>]) -> impl Iterator<Item = &'a Exchange<'a>> {
        said.iter().filter_map(|said| if let Said::Call(exchange) = said { Some(exchange) } else { None })
    }

    /// The attachments of the calls' results, for dialects whose results hold only text.
    pub(crate) fn result_media(said: &'a [Said<'a>]) -> Vec<Piece<'a>> {
        Self::exchanges(said).flat_map(|call| &call.media).map(|media| Piece::Media(media)).collect()
    }

    pub(crate) fn text(said: &[Said<'_>]) -> String {
        said.iter().filter_map(|said| if let Said::Text(text) = said { Some(*text) } else { None }).collect()
    }

    pub(crate) fn thoughts(said: &[Said<'_>]) -> String {
        let thoughts = said.iter().filter_map(|said| if let Said::Thought(it) = said { Some(&*it.text) } else { None });
        thoughts.collect()
    }
}

/// The system prompt, with any system messages added to it, and the conversation for `model`.
pub(crate) fn prepare<'a>(
    system: &'a str,
    messages: &'a [Arc<Message>],
    model: &str,
) -> (Cow<'a, str>, Vec<Entry<'a>>) {
    let mut system = Cow::Borrowed(system);
    let mut entries = Vec::with_capacity(messages.len());
    for (place, message) in messages.iter().enumerate() {
        match message.role {
            Role::System => system = format!("{system}\n\n{}", message.text()).trim_start().to_owned().into(),
            // Results are collected by the calls that they answer. One that answers none is left out.
            Role::Tool => {}
            Role::User => match (entries.last_mut(), pieces(message)) {
                (_, pieces) if pieces.is_empty() => {}
                // Some chat templates insist that roles alternate.
                (Some(Entry::User(earlier)), pieces) => earlier.extend(pieces),
                (_, pieces) => entries.push(Entry::User(pieces)),
            },
            Role::Assistant => {
                let said = said(message, &messages[place + 1..], model);
                if said.iter().any(|said| !matches!(said, Said::Thought(_))) {
                    entries.push(Entry::Assistant(said));
                }
            }
        }
    }
    if !matches!(entries.first(), Some(Entry::User(_))) {
        entries.insert(0, Entry::User(vec![Piece::Text("Begin.".into())]));
    }
    (system, entries)
}

fn pieces(message: &Message) -> Vec<Piece<'_>> {
    let pieces = message.parts.iter().filter_map(|part| match part {
        Part::Media(media) => Some(Piece::Media(media)),
        part => part.text().filter(|text| !text.trim().is_empty()).map(Piece::Text),
    });
    pieces.collect()
}

fn said<'a>(message: &'a Message, later: &'a [Arc<Message>], model: &str) -> Vec<Said<'a>> {
    let own = message.model.as_deref() == Some(model);
    let mut results = HashMap::new();
    if message.calls().next().is_some() {
        for result in later.iter().take_while(|later| later.calls().next().is_none()) {
            if let (Role::Tool, Some(call)) = (result.role, &result.answers) {
                results.entry(&**call).or_insert(&**result);
            }
        }
    }
    let said = message.parts.iter().enumerate().filter_map(|(place, part)| match part {
        Part::Text(text) if !text.trim().is_empty() => Some(Said::Text(text)),
        Part::Thought(thought) if own => Some(Said::Thought(thought)),
        Part::Call(call) => {
            // Providers disagree on what an id may be, and some repeat them. These suit all, and never change.
            let portable = || format!("call_{}", Digest::of(format!("{} {place}", message.id)).short(24));
            let (id, seal) = if own { (call.id.as_str().into(), &call.seal) } else { (portable().into(), &None) };
            Some(Said::Call(exchange(call, id, seal, results.remove(&*call.id))))
        }
        _ => None,
    });
    said.collect()
}

fn exchange<'a>(call: &'a ToolCall, id: Cow<'a, str>, seal: &'a Seal, result: Option<&'a Message>) -> Exchange<'a> {
    let parts = result.map_or(&[][..], |result| &result.parts);
    Exchange {
        id,
        name: if acpkit_core::text::is_identifier(&call.name, 64) { (&call.name).into() } else { "invalid".into() },
        arguments: serde_json::from_str(&call.arguments).unwrap_or_default(),
        seal,
        result: match result.map(Message::text) {
            None => INTERRUPTED.into(),
            Some(text) if text.trim().is_empty() => "(no output)".into(),
            Some(text) => text,
        },
        media: parts.iter().filter_map(|part| if let Part::Media(media) = part { Some(media) } else { None }).collect(),
        failed: result.is_none_or(|result| result.failed),
    }
}

/// Stands in for media that a provider would refuse.
pub(crate) fn omitted(media: &Media) -> String {
    format!("[An attachment of type {} is left out: this model cannot read it.]", media.mime_type)
}

/// The messages less what a provider has refused, or None if nothing is left to take out. Attachments go in two
/// rounds, so that an old one does not cost the user their newest.
pub fn without_refused(messages: &[Arc<Message>], refused: ModelErrorKind) -> Option<Vec<Arc<Message>>> {
    let holds = |message: &Message| match refused {
        ModelErrorKind::Attachment => has_media(message),
        ModelErrorKind::Seal => message.model.is_some(),
        _ => false,
    };
    let (first, last) = (messages.iter().position(|it| holds(it))?, messages.iter().rposition(|it| holds(it))?);
    let end = if refused == ModelErrorKind::Attachment && first < last { last } else { last + 1 };
    let mut messages = messages.to_vec();
    for message in messages[..end].iter_mut().filter(|message| holds(message)).map(Arc::make_mut) {
        if refused == ModelErrorKind::Seal {
            message.model = None;
        } else {
            omit_media(message);
        }
    }
    Some(messages)
}

fn has_media(message: &Message) -> bool {
    message.parts.iter().any(|part| matches!(part, Part::Media(_)))
}

fn omit_media(message: &mut Message) {
    for part in &mut message.parts {
        if let Part::Media(media) = part {
            *part = Part::Text(omitted(media));
        }
    }
}

/// The messages, by session, whose attachments had to be left out before a model would answer.
#[derive(Debug, Default)]
pub struct RefusedMedia(Mutex<HashSet<(String, String)>>);

impl RefusedMedia {
    /// The messages less those attachments, or None if they hold none.
    pub fn leave_out(&self, session: &str, messages: &[Arc<Message>]) -> Option<Vec<Arc<Message>>> {
        let known = lock(&self.0);
        let is_refused =
            |message: &Message| has_media(message) && known.contains(&(session.to_owned(), message.id.clone()));
        if known.is_empty() || !messages.iter().any(|message| is_refused(message)) {
            return None;
        }
        let mut messages = messages.to_vec();
        messages.iter_mut().filter(|message| is_refused(message)).map(Arc::make_mut).for_each(omit_media);
        Some(messages)
    }

    /// Notes the attachments that are missing from what a model has `accepted`.
    pub fn note(&self, session: &str, whole: &[Arc<Message>], accepted: &[Arc<Message>]) {
        let bare: HashSet<&str> = accepted.iter().filter(|it| !has_media(it)).map(|it| it.id.as_str()).collect();
        let refused = whole.iter().filter(|it| has_media(it) && bare.contains(it.id.as_str()));
        lock(&self.0).extend(refused.map(|message| (session.to_owned(), message.id.clone())));
    }
}

/// Whether this is an image of a kind that every provider takes.
pub(crate) fn is_image(media: &Media) -> bool {
    matches!(&*media.mime_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
}

pub(crate) fn data_url(media: &Media) -> String {
    format!("data:{};base64,{}", media.mime_type, media.data)
}
