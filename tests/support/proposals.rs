//! Agents with nobody beside them, and people who decide on their proposals.

use aws_lc_rs::digest::{SHA256, digest};
use onefold::{
    Uuid,
    chrono::{TimeDelta, Utc},
    sea_orm::{ConnectionTrait, Statement},
    serde_json::{Value as Json, json},
};

use super::{Answer, Api, Refusal, World, send};

/// A console in which a user is signed in, without the time that a password takes. `whose` is SQL about `u`.
async fn console(url: &str, database_url: &str, whose: &str, value: Uuid) -> Api {
    let (secret, db) = (format!("{:0>43}", Uuid::new_v4().simple().to_string()), super::connect(database_url).await);
    let insert = format!(
        "INSERT INTO onefold_passes (hash, kind, user_id, data, expires_at) \
         SELECT $1, 'session', id, CAST(revoked_at AS text), $2 FROM onefold_user u WHERE {whose}"
    );
    let values = [
        digest(&SHA256, secret.as_bytes()).as_ref().to_vec().into(),
        (Utc::now() + TimeDelta::hours(1)).into(),
        value.into(),
    ];
    db.execute_raw(Statement::from_sql_and_values(db.get_database_backend(), insert, values)).await.unwrap();
    db.close().await.unwrap();
    let (api, cookie) = (Api::new(url, None), format!("onefold_session={secret}"));
    let shell = send(api.request("GET /console").header("cookie", &cookie)).await.body;
    let proof = shell.as_str().unwrap().split("name=\"csrf\" content=\"").nth(1).unwrap()[..43].to_owned();
    Api { session: Some([cookie, proof]), ..api }
}

impl World {
    /// An agent's token for `{name}@example.com`, with the usual budget. Nobody approves for it.
    pub async fn agent(&self, name: &str, roles: &[&str]) -> Api {
        let user = self.app.user(&format!("{name}@example.com"), roles).await.unwrap();
        let token = user.agent().token("the agent", "delete").await.unwrap();
        Api { id: json!(user.id()), ..Api::new(self.app.url(), Some(&token)) }
    }

    /// The user `{name}@example.com` at their console.
    pub async fn person(&self, name: &str) -> Api {
        let user = self.app.user(&format!("{name}@example.com"), &[]).await.unwrap();
        console(self.app.url(), self.app.database().url(), "u.id = $3", user.id()).await
    }

    pub async fn set_budget(&self, writes: u32, deletes: u32) {
        let budget = format!("write_budget = {writes}, delete_budget = {deletes}");
        self.sql(&format!("UPDATE onefold_credentials SET {budget} WHERE name = 'the agent'")).await;
        // A change to any credential makes the server read them all again.
        self.app.admin().token("unused", "read").await.unwrap();
    }
}

impl Api {
    pub fn attended(self, database_url: &str) -> Api {
        Api { attended_on: Some(database_url.into()), ..self }
    }

    /// The same token, with nobody who approves.
    pub fn unattended(&self) -> Api {
        Api { attended_on: None, ..self.clone() }
    }

    /// Gives the call's outcome once its user, if they are there, has approved it.
    pub async fn approve_own(&self, refusal: Refusal) -> Result<Json, Refusal> {
        let Some((database_url, id)) = self.attended_on.as_ref().zip(refusal.0["proposal_id"].as_str()) else {
            return Err(refusal);
        };
        let its_user = "u.id = (SELECT user_id FROM onefold_proposals WHERE id = $3)";
        let approved = console(&self.url, database_url, its_user, id.parse().unwrap()).await.approve(&refusal.0).await;
        assert_eq!(approved.status, 200, "{}", approved.body);
        let mut decision = self.decision(&refusal.0).await;
        match decision["status"].as_str().unwrap() {
            "applied" => Ok(decision["result"].take()),
            status => Err(Refusal(json!({"status": 409, "code": status, "detail": decision["reason"], "errors": []}))),
        }
    }

    /// Makes a call that must wait, and gives its problem document.
    pub async fn propose(&self, name: &str, arguments: Json) -> Json {
        let refusal = self.unattended().refused(name, arguments).await.is(403, "Nothing has changed");
        assert_eq!(refusal.0["code"], "approval_required");
        refusal.0
    }

    pub async fn waiting(&self) -> u64 {
        self.get("/console/api/proposals/count").await.body["waiting"].as_u64().unwrap()
    }

    pub async fn review(&self, proposal: &Json) -> Answer {
        self.get(&page_of(proposal)).await
    }

    pub async fn approve(&self, proposal: &Json) -> Answer {
        self.rest(&format!("POST {}/approve", page_of(proposal)), json!({})).await
    }

    pub async fn reject(&self, proposal: &Json, reason: &str) -> Answer {
        self.rest(&format!("POST {}/reject", page_of(proposal)), json!({"reason": reason})).await
    }

    pub async fn decision(&self, proposal: &Json) -> Json {
        self.ok("get_proposal", json!({"proposal_id": proposal["proposal_id"]})).await
    }
}

fn page_of(proposal: &Json) -> String {
    format!(
        "/console/api/proposals/{}",
        proposal["proposal_id"].as_str().unwrap_or_else(|| panic!("no proposal: {proposal}"))
    )
}
