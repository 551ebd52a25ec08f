//! The operator's rules. They can only narrow: the stricter of their verdict and the table's applies.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use acpkit_core::effect::Need;
use acpkit_core::event::Verdict;
use acpkit_core::{lock, text};
use acpkit_store::Totals;
use cel::{Context, Env, Program, Value as Cel};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use unicode_normalization::UnicodeNormalization;

use crate::table::Ruling;

/// What a condition may refer to.
const VARIABLES: [&str; 9] = ["agent", "actors", "tool", "kind", "args", "path", "host", "totals", "spent"];
/// CEL's types and namespaces, which its parser cannot tell from variables.
const CEL_NAMES: [&str; 13] = [
    "bool",
    "bytes",
    "double",
    "dyn",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "optional_type",
    "string",
    "type",
    "uint",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    shadow: bool,
    #[serde(default)]
    kill: bool,
    #[serde(default)]
    totals: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    rule: Vec<WrittenRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    name: String,
    when: Spanned<String>,
    verdict: Verdict,
    reason: Option<String>,
}

/// An operator's rules, compiled: CEL conditions on a call, each with a verdict.
pub struct Policy {
    /// Verdicts are recorded and not enforced.
    pub shadow: bool,
    /// Nothing may run.
    pub kill: bool,
    env: Arc<Env>,
    /// What each call adds to each running total.
    totals: Vec<(String, Program)>,
    /// Strictest first.
    rules: Vec<(Program, Ruling)>,
}

/// A call, as conditions see it.
pub struct Subject<'a> {
    pub actors: &'a [String],
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub needs: &'a [Need],
    /// Before this call.
    pub totals: &'a BTreeMap<String, f64>,
    pub spent: Totals,
}

impl Policy {
    /// An error starts with the number of its line.
    pub fn parse(toml: &str) -> Result<Self, String> {
        let written: Written = toml::from_str(toml)
            .map_err(|error| format!("line {}: {}", text::line_at(toml, error.span()), error.message()))?;
        let env = Arc::new(Env::stdlib());
        let compile = |source: &Spanned<String>| {
            compile_checked(&env, source.get_ref())
                .map_err(|why| format!("line {}: {why}", text::line_at(toml, Some(source.span()))))
        };
        let totals = written.totals.iter().map(|(name, source)| Ok((name.clone(), compile(source)?)));
        let totals = totals.collect::<Result<_, String>>()?;
        let rules = written.rule.iter().map(|WrittenRule { name, when, verdict, reason }| {
            let reason = format!(
                "policy rule {}{}",
                text::code(name),
                reason.as_ref().map_or(String::new(), |it| format!(": {it}"))
            );
            Ok((
                compile(when)?,
                Ruling { verdict: *verdict, rule: format!("policy:{name}"), reason: Some(reason), covers: None },
            ))
        });
        let mut rules = rules.collect::<Result<Vec<_>, String>>()?;
        rules.sort_by_key(|(_, ruling)| std::cmp::Reverse(ruling.verdict));
        Ok(Self { shadow: written.shadow, kill: written.kill, env, totals, rules })
    }

    /// The strictest rule that matches, and what the call adds to the totals. Any error is a denial.
    pub fn judge(&self, subject: &Subject<'_>) -> (Option<Ruling>, BTreeMap<String, f64>) {
        let broken = |name: &str, why: String| {
            let reason = format!("{} could not be evaluated: {}", text::code(name), text::one_line(&why, 300));
            (Some(Ruling::deny(name, reason)), BTreeMap::new())
        };
        let mut context = self.context(subject);
        let (mut adds, mut totals) = (BTreeMap::new(), HashMap::new());
        for (name, program) in &self.totals {
            let amount = match program.execute(&context) {
                Ok(Cel::Int(amount)) => amount as f64,
                Ok(Cel::UInt(amount)) => amount as f64,
                Ok(Cel::Float(amount)) if amount.is_finite() => amount,
                Ok(_) => return broken(&format!("policy:totals.{name}"), "it is not a number".into()),
                Err(error) => return broken(&format!("policy:totals.{name}"), error.to_string()),
            };
            // A negative amount would make room under a limit.
            let amount = amount.clamp(0.0, 1e18);
            totals.insert(name.as_str(), Cel::Float(subject.totals.get(name).unwrap_or(&0.0) + amount));
            adds.extend((amount > 0.0).then(|| (name.clone(), amount)));
        }
        context.add_variable_from_value("totals", totals);
        let mut strictest = None;
        for (program, ruling) in &self.rules {
            match program.execute(&context) {
                Ok(Cel::Bool(true)) if ruling.verdict == Verdict::Deny => return (Some(ruling.clone()), adds),
                Ok(Cel::Bool(matched)) => strictest = strictest.or(matched.then_some(ruling)),
                Ok(_) => return broken(&ruling.rule, "it is not true or false".into()),
                Err(error) => return broken(&ruling.rule, error.to_string()),
            }
        }
        (strictest.cloned(), adds)
    }

    /// The ruling on one file that a call reaches, as if the call were to read or delete just that.
    pub(crate) fn judge_file(&self, call: &Subject<'_>, need: &Need) -> Option<Ruling> {
        let (tool, path) = match need {
            Need::Write { path, .. } => ("delete", path),
            Need::Read(path) => ("read_file", path),
            _ => return None,
        };
        let arguments = &serde_json::json!({"file_path": path.to_string_lossy()});
        self.judge(&Subject { tool, arguments, needs: std::slice::from_ref(need), ..*call }).0
    }

    fn context(&self, subject: &Subject<'_>) -> Context<'_, '_> {
        let (mut kind, mut path, mut host) = ("own", Path::new(""), "");
        for need in subject.needs {
            match need {
                Need::Write { path: written, .. } => (kind, path) = ("write", written),
                Need::Read(read) if kind != "write" => (kind, path) = ("read", read),
                Need::Http { host: name, .. } => {
                    (kind, host) = ("http", name.rsplit_once(':').map_or(&**name, |it| it.0))
                }
                Need::Model | Need::OtherModel(_) => kind = "model",
                Need::Shell { .. } => kind = "shell",
                Need::OpenUrl(_) => kind = "open-url",
                Need::External(_) => kind = "external",
                _ => {}
            }
        }
        let Totals { usage, calls } = subject.spent;
        let spent = [("tokens", usage.tokens() as f64), ("cost", usage.cost.unwrap_or(0.0)), ("calls", calls as f64)];
        let mut context = Context::with_env(self.env.clone());
        context.add_variable_from_value("agent", subject.actors.first().cloned().unwrap_or_default());
        context.add_variable_from_value("actors", subject.actors.to_vec());
        context.add_variable_from_value("tool", subject.tool);
        context.add_variable_from_value("kind", kind);
        context.add_variable_from_value("args", to_cel(subject.arguments));
        context.add_variable_from_value("path", composed(&path.to_string_lossy()));
        context.add_variable_from_value("host", host.trim_end_matches('.'));
        context.add_variable_from_value("spent", HashMap::from(spent));
        context
    }
}

/// A misspelt variable would otherwise show only on a call that reaches it.
fn compile_checked(env: &Env, source: &str) -> Result<Program, String> {
    let program = env.compile(&composed(source)).map_err(|error| error.to_string())?;
    let is_known = |name: &str| VARIABLES.contains(&name) || CEL_NAMES.contains(&name);
    let unknown = program.references().variables().into_iter().filter(|name| !is_known(name)).min().map(str::to_owned);
    match unknown {
        Some(name) => Err(format!("there is no variable {}; there are {}", text::code(&name), text::names(VARIABLES))),
        None => Ok(program),
    }
}

/// An accented letter has two encodings that look alike, and a rule on one must hold for the other.
fn composed(text: &str) -> String {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}

fn to_cel(value: &Value) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Cel::Int),
        Value::String(text) => composed(text).into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.as_str(), to_cel(it))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// A policy on disk, read again whenever it changes. That is how the kill switch reaches running hosts.
pub struct PolicyFile {
    path: PathBuf,
    required: bool,
    seen: Mutex<Option<(Stamp, Loaded)>>,
}

const SAVING: Duration = Duration::from_secs(2);

type Stamp = Option<(SystemTime, u64)>;
type Loaded = Result<Option<Arc<Policy>>, String>;

impl PolicyFile {
    /// A file that must exist.
    pub fn required(path: PathBuf) -> Self {
        Self { path, required: true, seen: Mutex::default() }
    }

    /// A file that applies whenever it exists.
    pub fn optional(path: PathBuf) -> Self {
        Self { required: false, ..Self::required(path) }
    }

    /// As it was given. An optional file may not exist.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The policy as the file has it now, or why that cannot be used. None if an optional file is absent.
    pub fn current(&self) -> Loaded {
        let stamp = self.path.metadata().and_then(|found| Ok((found.modified()?, found.len()))).ok();
        let mut seen = lock(&self.seen);
        // An editor empties a file before it writes it, and the old rules must hold in between.
        let is_being_saved =
            stamp.is_some_and(|(modified, length)| length == 0 && modified.elapsed().is_ok_and(|age| age < SAVING));
        seen.take_if(|(before, _)| *before != stamp && !is_being_saved);
        seen.get_or_insert_with(|| (stamp, self.load())).1.clone()
    }

    fn load(&self) -> Loaded {
        let parsed = match text::read_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.required => return Ok(None),
            read => read.map_err(|error| error.to_string()).and_then(|toml| Policy::parse(&toml)),
        };
        parsed
            .map(|policy| Some(policy.into()))
            .map_err(|why| format!("cannot use the policy {}: {why}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_strictest_matching_rule_wins_in_any_order(
            rules in prop::collection::vec((0..4_i64, prop::sample::select(vec![Verdict::Flag, Verdict::Ask, Verdict::Deny])), 0..5),
            amount in 0..4_i64,
        ) {
            let written = rules.iter().map(|(least, verdict)| {
                format!("[[rule]]\nname = 'a'\nwhen = 'args.amount >= {least}'\nverdict = {}\n", acpkit_core::to_json(verdict))
            });
            let policy = Policy::parse(&written.collect::<String>()).unwrap();
            let (arguments, totals) = (&serde_json::json!({"amount": amount}), &BTreeMap::new());
            let subject = Subject { actors: &[], tool: "pay", arguments, needs: &[], totals, spent: Totals::default() };
            let strictest = rules.iter().filter(|(least, _)| amount >= *least).map(|(_, verdict)| *verdict).max();
            prop_assert_eq!(policy.judge(&subject).0.map(|ruling| ruling.verdict), strictest);
        }
    }
}
