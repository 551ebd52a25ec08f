//! What [`Store`] promises, on each store. `tests/with-postgres` provides the server.

use std::path::Path;
use std::sync::Arc;

use acpkit_core::event::{Owner, Rule};
use acpkit_core::message::Usage;
use acpkit_core::{Digest, SessionId, random_id};
use acpkit_store::{Batch, Durability, Query, Sqlite, Store, StoreError, Summary, Totals};
use bytes::Bytes;

/// Two hosts' views of one store, and a user that no other test has.
struct Pair {
    ours: Arc<dyn Store>,
    theirs: Arc<dyn Store>,
    owner: Owner,
    folder: Option<tempfile::TempDir>,
}

impl Pair {
    fn of(open: impl Fn() -> Arc<dyn Store>, folder: Option<tempfile::TempDir>) -> Self {
        Self { ours: open(), theirs: open(), owner: Owner { user: random_id(), agent: "agent".into() }, folder }
    }

    fn memory() -> Self {
        let store = Arc::new(Sqlite::in_memory());
        Self::of(|| store.clone(), None)
    }

    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sessions.db");
        Self::of(|| Arc::new(Sqlite::open(&path)), Some(folder))
    }

    #[cfg(feature = "test-postgres")]
    fn postgres() -> Self {
        let url = std::env::var("ACPKIT_TEST_POSTGRES").expect("run this under tests/with-postgres");
        Self::of(|| Arc::new(acpkit_store::Postgres::new(&url, None).unwrap()), None)
    }

    fn batch(&self, id: &SessionId, first: u64, records: &[&str]) -> Batch {
        let (id, owner) = (id.clone(), self.owner.clone());
        Batch {
            summary: Summary {
                id,
                owner,
                cwd: "/work".into(),
                additional_directories: Vec::new(),
                title: None,
                updated: 1,
            },
            first,
            records: records.iter().map(ToString::to_string).collect(),
            blobs: Vec::new(),
            spent: Totals::default(),
            durability: Durability::Synced,
        }
    }

    async fn session(&self, records: &[&str]) -> SessionId {
        let id = SessionId::random();
        self.ours.append(self.batch(&id, 0, records)).await.unwrap();
        id
    }
}

async fn lines_come_back_exactly_and_in_order(pair: Pair) {
    let id = pair.session(&[r#"{"b": 1,  "a": "\u0000"}"#, "é'; --"]).await;
    pair.ours.append(Batch { durability: Durability::Written, ..pair.batch(&id, 2, &["third"]) }).await.unwrap();
    pair.ours.append(pair.batch(&id, 3, &[])).await.unwrap();
    assert_eq!(pair.theirs.read(&id, 0..u64::MAX).await.unwrap(), [r#"{"b": 1,  "a": "\u0000"}"#, "é'; --", "third"]);
    assert_eq!(pair.theirs.read(&id, 2..u64::MAX).await.unwrap(), ["third"]);
    assert_eq!(pair.theirs.read(&id, 1..2).await.unwrap(), ["é'; --"]);
    assert!(pair.theirs.read(&id, 3..u64::MAX).await.unwrap().is_empty());
}

async fn a_batch_that_is_out_of_place_changes_nothing(pair: Pair) {
    let id = pair.session(&["one", "two"]).await;
    for first in [0, 1, 3] {
        let mut batch = pair.batch(&id, first, &["stray"]);
        (batch.blobs, batch.spent.calls) = (vec![(Digest::of("blob"), "blob".into())], 1);
        assert!(matches!(pair.theirs.append(batch).await, Err(StoreError::Conflict(_))), "at {first}");
    }
    assert_eq!(pair.ours.read(&id, 0..u64::MAX).await.unwrap(), ["one", "two"]);
    assert!(pair.ours.blobs(&id, None).await.unwrap().is_empty());
    assert_eq!(pair.ours.spent(&pair.owner.user, 0).await.unwrap().calls, 0);
}

async fn a_deleted_session_is_gone_and_others_stay(pair: Pair) {
    let (id, other) = (pair.session(&["one"]).await, pair.session(&["other"]).await);
    for _ in 0..2 {
        pair.theirs.delete(&id).await.unwrap();
    }
    assert!(matches!(pair.ours.read(&id, 0..u64::MAX).await, Err(StoreError::NotFound(_))));
    assert!(matches!(pair.ours.blobs(&id, None).await, Err(StoreError::NotFound(_))));
    assert!(matches!(pair.ours.append(pair.batch(&id, 1, &["late"])).await, Err(StoreError::NotFound(_))));
    assert_eq!(pair.ours.read(&other, 0..u64::MAX).await.unwrap(), ["other"]);
}

async fn blobs_belong_to_their_session(pair: Pair) {
    let (id, other) = (pair.session(&["one"]).await, pair.session(&["one"]).await);
    let blobs = [&b"\0\xff"[..], b""].map(|blob| (Digest::of(blob), Bytes::from(blob)));
    for first in [1, 2] {
        pair.ours.append(Batch { blobs: blobs.clone().into(), ..pair.batch(&id, first, &["more"]) }).await.unwrap();
    }
    assert_eq!(pair.theirs.blobs(&id, None).await.unwrap().len(), 2);
    for (digest, content) in blobs {
        assert_eq!(pair.theirs.blobs(&id, Some(digest)).await.unwrap(), [content]);
        assert!(pair.theirs.blobs(&other, Some(digest)).await.unwrap().is_empty());
    }
}

async fn one_host_has_a_claim_until_it_drops_it(pair: Pair) {
    let (id, other) = (pair.session(&["one"]).await, pair.session(&["one"]).await);
    let claim = pair.ours.claim(&id).await.unwrap();
    for store in [&pair.ours, &pair.theirs] {
        assert!(matches!(store.claim(&id).await, Err(StoreError::Busy(_))));
    }
    let _other = pair.theirs.claim(&other).await.unwrap();
    pair.ours.append(pair.batch(&id, 1, &["ours"])).await.unwrap();
    drop(claim);
    let _claim = pair.theirs.claim(&id).await.unwrap();
    pair.theirs.append(pair.batch(&id, 2, &["theirs"])).await.unwrap();
    assert_eq!(pair.ours.read(&id, 1..u64::MAX).await.unwrap(), ["ours", "theirs"]);
}

async fn lists_are_filtered_and_paged_from_the_newest(pair: Pair) {
    let prefix = random_id();
    for (name, updated, cwd) in [("a", 5, "/x"), ("B", 5, "/y"), ("c", 9, "/x"), ("d", 1, "/x")] {
        let mut batch = pair.batch(&format!("{prefix}{name}").parse().unwrap(), 0, &["one"]);
        (batch.summary.updated, batch.summary.cwd, batch.summary.title) = (updated, cwd.into(), Some(name.into()));
        pair.ours.append(batch).await.unwrap();
    }
    let titles = async |query| -> String {
        pair.theirs.list(query).await.unwrap().into_iter().filter_map(|it| it.title).collect()
    };
    let own = Query { owner: Some(pair.owner.clone()), ..Query::default() };
    let a = format!("{prefix}a").parse::<SessionId>().unwrap();
    assert_eq!(titles(own.clone()).await, "caBd");
    assert_eq!(titles(Query { cwd: Some("/x".into()), limit: Some(2), ..own.clone() }).await, "ca");
    assert_eq!(titles(Query { after: Some((5, a.clone())), ..own.clone() }).await, "Bd");
    assert_eq!(titles(Query { id: Some(a.clone()), ..own }).await, "a");
    let stranger = Owner { user: "stranger".into(), ..pair.owner.clone() };
    assert_eq!(titles(Query { cwd: Some("/x".into()), owner: Some(stranger.clone()), ..Query::default() }).await, "");
    assert_eq!(titles(Query { id: Some(a), owner: Some(stranger), ..Query::default() }).await, "");
}

async fn standing_rules_belong_to_a_user_and_a_workspace(pair: Pair) {
    let (user, here) = (&pair.owner.user, Path::new("/here"));
    let rule = Rule { component: Digest::of("component"), covers: (0..500).map(|_| random_id()).collect() };
    for _ in 0..2 {
        pair.ours.set_standing_rule(user, here, &rule, true).await.unwrap();
    }
    assert_eq!(pair.theirs.standing_rules(user, here).await.unwrap(), std::slice::from_ref(&rule));
    assert!(pair.theirs.standing_rules(user, Path::new("/there")).await.unwrap().is_empty());
    assert!(pair.theirs.standing_rules("stranger", here).await.unwrap().is_empty());
    pair.theirs.set_standing_rule(user, here, &rule, false).await.unwrap();
    assert!(pair.ours.standing_rules(user, here).await.unwrap().is_empty());
}

async fn spending_adds_up_by_day_and_outlives_its_session(pair: Pair) {
    let id = pair.session(&["one"]).await;
    let spent = Totals { usage: Usage { input: 3, output: 4, cost: Some(0.5), ..Usage::default() }, calls: 1 };
    for (first, day) in [(1, 7), (2, 7), (3, 8)] {
        let mut batch = Batch { spent, ..pair.batch(&id, first, &["more"]) };
        batch.summary.updated = day * 86_400_000;
        pair.ours.append(batch).await.unwrap();
    }
    pair.ours.delete(&id).await.unwrap();
    let twice = Totals { usage: Usage { input: 6, output: 8, cost: Some(1.0), ..Usage::default() }, calls: 2 };
    assert_eq!(pair.theirs.spent(&pair.owner.user, 7).await.unwrap(), twice);
    assert_eq!(pair.theirs.spent(&pair.owner.user, 8).await.unwrap(), spent);
    assert_eq!(pair.theirs.spent("stranger", 7).await.unwrap(), Totals::default());
}

async fn hosts_that_append_at_once_lose_nothing(pair: Pair) {
    let lines: Vec<_> = (0..100).map(|number| number.to_string().repeat(300 * number)).collect();
    let write = async |store: &dyn Store| {
        let id = SessionId::random();
        for (first, line) in (0..).zip(&lines) {
            store.append(pair.batch(&id, first, &[line])).await.unwrap();
        }
        id
    };
    let (ours, theirs) = tokio::join!(write(&*pair.ours), write(&*pair.theirs));
    assert!(pair.theirs.read(&ours, 0..u64::MAX).await.unwrap() == lines);
    assert!(pair.ours.read(&theirs, 0..u64::MAX).await.unwrap() == lines);
}

#[tokio::test]
async fn what_a_crash_leaves_of_sqlite_holds_every_synced_batch() {
    let (pair, mut lines) = (Pair::sqlite(), vec!["first".to_owned()]);
    pair.ours.expect_appends();
    let (id, folder) = (pair.session(&["first"]).await, pair.folder.as_ref().unwrap().path());
    // Until the write-ahead log has reached its full length and begun again.
    for first in 1..40 {
        lines.push(first.to_string().repeat(2_500 * first as usize));
        pair.ours.append(pair.batch(&id, first, &[lines.last().unwrap()])).await.unwrap();
        // This waits for what the store does after it has replied.
        pair.ours.ready().await.unwrap();
        let remains = tempfile::tempdir().unwrap();
        for name in ["sessions.db", "sessions.db-wal"] {
            std::fs::copy(folder.join(name), remains.path().join(name)).unwrap();
        }
        assert!(Sqlite::open(remains.path().join("sessions.db")).read(&id, 0..u64::MAX).await.unwrap() == lines);
    }
}

macro_rules! on_each_store {
    ($($promise:ident),* $(,)?) => {
        on_each_store!(memory: $($promise)*);
        on_each_store!(sqlite: $($promise)*);
        #[cfg(feature = "test-postgres")]
        on_each_store!(postgres: $($promise)*);
    };
    ($store:ident: $($promise:ident)*) => {
        mod $store {
            $(#[tokio::test]
            async fn $promise() {
                super::$promise(super::Pair::$store()).await;
            })*
        }
    };
}

on_each_store!(
    lines_come_back_exactly_and_in_order,
    a_batch_that_is_out_of_place_changes_nothing,
    hosts_that_append_at_once_lose_nothing,
    a_deleted_session_is_gone_and_others_stay,
    blobs_belong_to_their_session,
    one_host_has_a_claim_until_it_drops_it,
    lists_are_filtered_and_paged_from_the_newest,
    standing_rules_belong_to_a_user_and_a_workspace,
    spending_adds_up_by_day_and_outlives_its_session,
);
