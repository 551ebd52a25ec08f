//! Connections to the server, and its schema.

use std::time::Duration;

use acpkit_core::{net, text};
use deadpool_postgres::{Client, Manager, Pool, PoolError};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::StoreError;

const VERSION: i32 = 1;
/// "acpk": the advisory lock that is held while the schema is created.
const CREATION_LOCK: i64 = 0x6163_706b;
const CONNECTIONS: usize = 16;
const CONNECT: Duration = Duration::from_secs(10);
/// A server that has frozen, or a network that has gone, gives no error of its own.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Server {
    pool: Pool,
    /// For errors. It holds no password.
    name: String,
}

impl Server {
    /// Connects to nothing yet. `password` is used if the URL has none.
    pub(super) fn new(url: &str, password: Option<&str>) -> Result<Self, StoreError> {
        let invalid = |why: String| StoreError::Backend(format!("cannot use that PostgreSQL URL: {why}"));
        // The rest of such a password would be taken for the host's name, and so be looked up and shown.
        if url.matches('@').count() > 1 {
            return Err(invalid("write `@` in a user's name or a password as `%40`".into()));
        }
        // Whenever we use TLS, we verify the certificate and its name.
        let url = url.replace("sslmode=verify-full", "sslmode=require");
        let mut config: Config = url.parse().map_err(|error| invalid(text::causes(&error)))?;
        if let (None, Some(password)) = (config.get_password(), password) {
            config.password(password);
        }
        let hosts = config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => (name.clone(), net::is_loopback(name)),
            #[cfg(unix)]
            Host::Unix(folder) => (folder.display().to_string(), true),
        });
        let (hosts, are_local): (Vec<_>, Vec<_>) = hosts.unzip();
        let is_local =
            !are_local.contains(&false) && config.get_hostaddrs().iter().all(|address| address.is_loopback());
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        config.application_name(config.get_application_name().unwrap_or("acpkit").to_owned());
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT));
        let name = format!("PostgreSQL at {}", hosts.join(", "));
        let manager = if config.get_ssl_mode() == SslMode::Disable {
            Manager::new(config, NoTls)
        } else {
            net::prepare_tls();
            let tls = MakeRustlsConnect::with_native_certs()
                .map_err(|_| invalid("this system has no root certificates; set SSL_CERT_FILE".into()))?;
            Manager::new(config, tls.0)
        };
        let pool = Pool::builder(manager).max_size(CONNECTIONS).build().map_err(|error| invalid(error.to_string()))?;
        Ok(Self { pool, name })
    }

    /// Does some work on a connection. One that times out is not used again.
    pub(super) async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, StoreError> {
        let mut client = self.connection().await?;
        match tokio::time::timeout(PATIENCE, work(&mut client)).await {
            Ok(done) => done.map_err(|error| self.failed(&text::causes(&error))),
            Err(_) => {
                drop(Client::take(client));
                Err(self.failed("it does not answer"))
            }
        }
    }

    pub(super) async fn connection(&self) -> Result<Client, StoreError> {
        match tokio::time::timeout(PATIENCE, self.pool.get()).await {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(PoolError::Backend(error))) => {
                let why = text::causes(&error);
                let remedy = " (trust its authority with SSL_CERT_FILE, or do without TLS by `sslmode=disable`)";
                Err(self.failed(&format!("{why}{}", if why.contains("TLS") { remedy } else { "" })))
            }
            Ok(Err(error)) => Err(self.failed(&error.to_string())),
            Err(_) => Err(self.failed("it does not answer")),
        }
    }

    pub(super) async fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, StoreError> {
        self.with(async |client| client.query(&client.prepare_cached(sql).await?, values).await).await
    }

    /// Creates the tables if there are none. Fails if they are too new, or the server is unfit.
    pub(super) async fn set_up(&self) -> Result<(), StoreError> {
        let unfit = "SELECT WHERE current_setting('server_version_num')::int < 140000
                     OR getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII')";
        if !self.rows(unfit, &[]).await?.is_empty() {
            return Err(StoreError::Backend(format!(
                "{} must be version 14 or later, with a database in UTF8",
                self.name
            )));
        }
        let version = self.with(async |client| {
            let transaction = client.transaction().await?;
            transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&CREATION_LOCK]).await?;
            let exists = "SELECT FROM pg_tables WHERE tablename = 'acpkit_format' AND schemaname = current_schema()";
            if transaction.query(exists, &[]).await?.is_empty() {
                transaction.batch_execute(include_str!("schema.sql")).await?;
            }
            let version: i32 = transaction.query_one("SELECT version FROM acpkit_format", &[]).await?.try_get(0)?;
            transaction.commit().await.map(|()| version)
        });
        if version.await? > VERSION { Err(StoreError::Newer(format!("the store in {}", self.name))) } else { Ok(()) }
    }

    pub(super) fn failed(&self, why: &str) -> StoreError {
        StoreError::Backend(format!(
            "cannot use {}: {why}; check that it is running, and the URL in --store",
            self.name
        ))
    }
}
