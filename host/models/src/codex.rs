//! A ChatGPT login, shared with Codex through its `auth.json`.
//!
//! A refresh token can be spent once. So a refresh happens under a file lock, after reading the file again, and
//! in a task that cancelling the turn does not stop.

use std::path::{Path, PathBuf};

use acpkit_core::{Secrets, now_ms, private, text};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use crate::model::document;
use crate::{ModelError, ModelErrorKind};

const REFRESH_URL: &str = "https://auth.openai.com/oauth/token";
const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
const EARLY_SECONDS: u64 = 30;

#[derive(Clone)]
pub(crate) struct CodexLogin {
    path: PathBuf,
    refresh_url: String,
    secrets: Secrets,
}

pub(crate) struct Grant {
    pub token: String,
    pub account: String,
}

impl CodexLogin {
    pub(crate) fn new(folder: &Path, refresh_url: Option<&str>, secrets: Secrets) -> Self {
        // Replacing a link would leave the real file with a spent token.
        let path = folder.join("auth.json");
        Self {
            path: path.canonicalize().unwrap_or(path),
            refresh_url: refresh_url.unwrap_or(REFRESH_URL).into(),
            secrets,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.read().is_ok()
    }

    /// A token that has not expired, and is not the one that was just `refused`.
    pub(crate) async fn grant(&self, client: &reqwest::Client, refused: Option<&str>) -> Result<Grant, ModelError> {
        if let Some(grant) = usable(&self.read()?, refused) {
            return Ok(grant);
        }
        let (login, client, refused) = (self.clone(), client.clone(), refused.map(str::to_owned));
        let refreshed = tokio::spawn(async move { login.refresh(&client, refused.as_deref()).await }).await;
        refreshed.map_err(|error| ModelError::other(error.to_string()))?
    }

    async fn refresh(&self, client: &reqwest::Client, refused: Option<&str>) -> Result<Grant, ModelError> {
        let lock = self.path.with_added_extension("lock");
        let alone = tokio::task::spawn_blocking(move || private::open_locked(&lock));
        let _alone = alone.await.map_err(|error| self.failed(error))?.map_err(|error| self.failed(error))?;
        let mut file = self.read()?;
        if let Some(grant) = usable(&file, refused) {
            return Ok(grant);
        }
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", CLIENT_ID)
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", token(&file, "refresh_token"))
            .finish();
        let request = client.post(&self.refresh_url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = request.timeout(std::time::Duration::from_secs(30)).body(form).send().await;
        let response = response
            .map_err(|error| ModelError::other(format!("cannot refresh the login: {}", text::causes(&error))))?;
        let (status, body) = (response.status(), document(response).await);
        let fresh: Value = serde_json::from_str(&body).unwrap_or_default();
        if !status.is_success() || !fresh["access_token"].is_string() {
            // Codex takes no lock, so it may have got there first.
            let error = ModelError::reported(Some(status.as_u16()), &body, None);
            let error = if status.is_client_error() { self.failed(error.message) } else { error };
            return usable(&self.read()?, refused).ok_or(error);
        }
        for name in ["access_token", "refresh_token", "id_token"] {
            if let Some(value) = fresh[name].as_str() {
                self.secrets.add(value);
                file["tokens"][name] = value.into();
            }
        }
        file["last_refresh"] = jiff::Timestamp::now().to_string().into();
        private::replace(&self.path, format!("{file:#}\n").as_bytes()).map_err(|error| self.failed(error))?;
        Ok(grant(&file))
    }

    fn read(&self) -> Result<Value, ModelError> {
        let json = text::read_file(&self.path).map_err(|error| self.failed(error))?;
        let file: Value = serde_json::from_str(&json).map_err(|error| self.failed(error))?;
        if token(&file, "access_token").is_empty() {
            return Err(self.failed("it holds no ChatGPT login"));
        }
        ["access_token", "refresh_token", "id_token"].iter().for_each(|name| self.secrets.add(token(&file, name)));
        Ok(file)
    }

    fn failed(&self, why: impl std::fmt::Display) -> ModelError {
        let message = format!("cannot use the login in {}: {why}; run `codex login`", self.path.display());
        ModelError::new(ModelErrorKind::Key, message)
    }
}

fn token<'a>(file: &'a Value, name: &str) -> &'a str {
    file["tokens"][name].as_str().unwrap_or_default()
}

/// What a JSON Web Token says, unverified: the server does the verifying.
fn claims(file: &Value, name: &str) -> Value {
    let payload = token(file, name).split('.').nth(1).unwrap_or_default().trim_end_matches('=');
    BASE64_URL_SAFE_NO_PAD.decode(payload).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

fn usable(file: &Value, refused: Option<&str>) -> Option<Grant> {
    let an_hour_after_refresh = || {
        let refreshed: jiff::Timestamp = file["last_refresh"].as_str()?.parse().ok()?;
        u64::try_from(refreshed.as_second() + 3600).ok()
    };
    let stated = ["access_token", "id_token"].iter().find_map(|name| claims(file, name)["exp"].as_u64());
    let expired = stated.or_else(an_hour_after_refresh).is_some_and(|end| end <= now_ms() / 1000 + EARLY_SECONDS);
    (!expired && refused != Some(token(file, "access_token"))).then(|| grant(file))
}

fn grant(file: &Value) -> Grant {
    const PLACES: [&str; 3] =
        ["/chatgpt_account_id", "/https:~1~1api.openai.com~1auth/chatgpt_account_id", "/organizations/0/id"];
    let claimed = |name: &&str| {
        let claims = claims(file, name);
        PLACES.iter().find_map(|place| claims.pointer(place)?.as_str().map(str::to_owned))
    };
    let account = Some(token(file, "account_id").to_owned()).filter(|account| !account.is_empty());
    let account = account.or_else(|| ["id_token", "access_token"].iter().find_map(claimed)).unwrap_or_default();
    Grant { token: token(file, "access_token").into(), account }
}
