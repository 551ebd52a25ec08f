//! What may be spent on models. Every request counts: retries, summaries and cancelled streams too.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use acpkit_core::card::{Card, CardChange, CardStatus};
use acpkit_core::client::{Consent, Permission};
use acpkit_core::event::Event;
use acpkit_core::{Fault, now_ms};
use acpkit_store::{Summary, Totals};
use serde::Deserialize;
use serde_json::json;

use crate::{Gate, Seat};

/// What may be spent on models in each period. By default only a turn is limited.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budgets {
    #[serde(deserialize_with = "turn_over_defaults")]
    pub turn: Budget,
    pub session: Budget,
    /// For each user, in UTC.
    pub day: Budget,
    /// Whether the user may go on past a budget.
    pub ask: bool,
}

/// What is None is not limited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub calls: Option<u64>,
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
}

impl Default for Budgets {
    /// Enough for a long task, and a stop for an agent that has run away.
    fn default() -> Self {
        let turn = Budget { calls: Some(500), tokens: Some(50_000_000), cost: Some(25.0) };
        Self { turn, session: Budget::default(), day: Budget::default(), ask: true }
    }
}

/// Setting one measure leaves the others as they were.
fn turn_over_defaults<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Budget, D::Error> {
    let (given, usual) = (Budget::deserialize(from)?, Budgets::default().turn);
    Ok(Budget {
        calls: given.calls.or(usual.calls),
        tokens: given.tokens.or(usual.tokens),
        cost: given.cost.or(usual.cost),
    })
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// What had been used when the user last said to go on, by period and measure. Held while checking.
    forgiven: tokio::sync::Mutex<HashMap<(&'static str, &'static str), f64>>,
    in_flight: AtomicU64,
}

/// A request that the budget has room for, and that is not yet in the totals.
pub(crate) struct Ticket<'a>(&'a Ledger);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    /// Makes room for one request, asking the user if a budget has run out.
    pub(crate) async fn afford(&self) -> Result<Ticket<'_>, Fault> {
        let (budgets, ledger) = (&self.config.budgets, &self.ledger);
        let mut forgiven = ledger.forgiven.lock().await;
        // Read first: a request that ends meanwhile is then counted twice, and never missed.
        let in_flight = ledger.in_flight.load(Relaxed);
        self.log.secure_results().await?;
        let (turn, session, user) =
            self.log.state(|state| (state.turn_totals, state.session_totals, state.owner.user.clone()));
        let day = match budgets.day == Budget::default() {
            true => Totals::default(),
            false => self.log.store()?.spent(&user, Summary::day_of(now_ms())).await?,
        };
        for (period, budget, spent) in
            [("turn", budgets.turn, turn), ("session", budgets.session, session), ("day", budgets.day, day)]
        {
            let measures = [
                ("calls", budget.calls.map(|most| most as f64), (spent.calls + in_flight) as f64),
                ("tokens", budget.tokens.map(|most| most as f64), spent.usage.tokens() as f64),
                ("cost", budget.cost, spent.usage.cost.unwrap_or(0.0)),
            ];
            for (measure, most, used) in measures {
                let before = forgiven.get(&(period, measure)).copied().unwrap_or(0.0);
                if let Some(most) = most.filter(|most| used - before >= *most) {
                    self.ask_to_go_on(&format!("{period}.{measure}"), most, &user).await?;
                    forgiven.insert((period, measure), used);
                }
            }
        }
        ledger.in_flight.fetch_add(1, Relaxed);
        Ok(Ticket(ledger))
    }

    async fn ask_to_go_on(&self, budget: &str, most: f64, user: &str) -> Result<(), Fault> {
        let why = format!("the budget `{budget}` ({most}) is used up");
        let remedy = if self.seat == Seat::Remote { "this server's operator can raise it" } else { "raise it" };
        let exhausted = Fault::Exhausted(format!("{why}; {remedy} under [budgets] in config.toml"));
        if !self.config.budgets.ask || self.seat == Seat::Remote {
            return Err(exhausted);
        }
        let card = Card::notice(&format!("Go on? ({why})"), CardStatus::Pending);
        self.log.append(Event::Shown(card.clone()));
        let permission = Permission { card, arguments: json!({}), caution: None, always: None };
        let consent = self.wait_for_user(self.client.permit(&permission)).await;
        let approver = consent.is_some().then_some(user);
        let (status, outcome) = match consent {
            Some(Consent::AllowOnce) => (CardStatus::Completed, Ok(())),
            Some(Consent::Cancel) => (CardStatus::Failed, Err(Fault::Cancelled)),
            _ => (CardStatus::Failed, Err(exhausted)),
        };
        let data = json!({"budget": budget, "approver": approver, "allowed": outcome.is_ok()});
        self.log.append_all([
            Event::Noted { name: "budget".into(), data },
            Event::CardChanged(CardChange { id: permission.card.id, status, content: Vec::new() }),
        ]);
        outcome
    }
}
