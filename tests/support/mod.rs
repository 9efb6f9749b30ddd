//! A served application, and callers that reach it over HTTP.

pub mod files;
pub mod oauth;
pub mod process;
pub mod proposals;

pub use onefold::serde_json::json;
use onefold::{
    App, Client, Uuid,
    serde_json::{self, Value as Json},
    testing::TestApp,
};
use reqwest::{Method, RequestBuilder, header::HeaderMap};

pub struct World {
    pub app: TestApp,
    pub admin: Api,
}

impl World {
    pub async fn new() -> Self {
        Self::of(crate::fixtures::app()).await
    }

    pub async fn of(app: App) -> Self {
        let app = TestApp::start(app).await.unwrap();
        let admin = Api::signed_in(&app, &app.admin(), "delete").await;
        Self { app, admin }
    }

    /// With the example's demo records: 3 albums of 3 tracks, 3 customers of `sales@example.com` with an invoice each,
    /// and a tenant with 3 tickets.
    pub async fn with_demo() -> Self {
        Self::new().await.demo().await
    }

    pub async fn demo(self) -> Self {
        onefold_app::store::demo(self.app.clone()).await.unwrap();
        onefold_app::helpdesk::demo(self.app.clone()).await.unwrap();
        self.app.settle().await.unwrap();
        self
    }

    /// The user `{name}@example.com`.
    pub async fn user(&self, name: &str, roles: &[&str]) -> Api {
        self.scoped(name, roles, "delete").await
    }

    pub async fn scoped(&self, name: &str, roles: &[&str], scope: &str) -> Api {
        Api::signed_in(&self.app, &self.app.user(&format!("{name}@example.com"), roles).await.unwrap(), scope).await
    }

    pub async fn tenant(&self, name: &str) -> Json {
        self.admin.create("tenant", json!({"name": name})).await["id"].clone()
    }

    pub async fn member(&self, tenant: &Json, name: &str, role: &str) -> Api {
        let user = self.user(name, &[]).await;
        self.admin.create("membership", json!({"tenant_id": tenant, "user_id": user.id, "role": role})).await;
        user
    }

    pub fn anonymous(&self) -> Api {
        Api::new(self.app.url(), None)
    }
}

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
    pub id: Json,
    /// A console's cookie, and its proof.
    session: Option<[String; 2]>,
    /// The server's database, where the user sits by and approves whatever their tool calls propose.
    attended_on: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Json,
}

/// A problem document.
#[derive(Debug, PartialEq)]
pub struct Refusal(pub Json);

impl Refusal {
    pub fn status(&self) -> u64 {
        self.0["status"].as_u64().unwrap()
    }

    pub fn detail(&self) -> &str {
        self.0["detail"].as_str().unwrap()
    }

    pub fn fields(&self) -> Vec<&str> {
        self.0["errors"].as_array().unwrap().iter().map(|error| error["field"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn is(self, status: u64, saying: &str) -> Self {
        assert!(
            self.status() == status && self.detail().contains(saying),
            "expected {status} saying {saying:?}, got {}",
            self.0
        );
        self
    }
}

pub async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers, text) =
        (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap());
    Answer { status, headers, body: serde_json::from_str(&text).unwrap_or(Json::String(text)) }
}

impl Api {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        // Loading the system's certificates would take longer than most tests.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self {
            http,
            url: url.to_owned(),
            token: token.map(str::to_owned),
            id: json!(Uuid::nil()),
            session: None,
            attended_on: None,
        }
    }

    /// Its token has no budget to speak of. [`World::agent`] has the usual one.
    async fn signed_in(app: &TestApp, client: &Client, scope: &str) -> Self {
        let token = client.token("tests", scope).await.unwrap();
        files::sql(
            app,
            "UPDATE onefold_credentials SET write_budget = 1000000, delete_budget = 1000000 WHERE name = 'tests'",
        )
        .await;
        Self { id: json!(client.id()), ..Self::new(app.url(), Some(&token)) }.attended(app.database().url())
    }

    /// `line` is a method and a path; a path without a first slash is under `/api/v1/`.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let url = format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/api/v1/" });
        let request = self.http.request(method.parse::<Method>().unwrap(), url);
        let request = self.session.iter().fold(request, |request, [cookie, proof]| {
            request.header("cookie", cookie).header("x-onefold-session", proof)
        });
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn rest(&self, line: &str, body: Json) -> Answer {
        send(if body.is_null() { self.request(line) } else { self.request(line).json(&body) }).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.rest(&format!("GET {path}"), Json::Null).await
    }

    /// A request of the protocol's older generation, which needs no more than this.
    pub fn rpc(&self, method: &str, params: Json) -> RequestBuilder {
        let request = self.request("POST /mcp").header("accept", "application/json, text/event-stream");
        request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    /// The result of a request of the generation that has no handshake.
    pub async fn stateless(&self, method: &str, mut params: Json, capabilities: Json) -> Json {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        let request =
            self.rpc(method, params.clone()).header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        let name = params["name"].as_str().or(params["taskId"].as_str()).or(params["uri"].as_str());
        let body = send(name.into_iter().fold(request, |request, name| request.header("mcp-name", name))).await.body;
        body["result"].clone()
    }

    /// Calls a tool as a client that can ask its person, who says yes to the question in `asked`.
    pub async fn elicit(&self, name: &str, arguments: &Json, asked: Option<&Json>) -> Json {
        let mut params = json!({"name": name, "arguments": arguments});
        if let Some(asked) = asked {
            params["requestState"] = asked["requestState"].clone();
            params["inputResponses"] = json!({"confirm": {"action": "accept", "content": {"confirm": true}}});
        }
        self.stateless("tools/call", params, json!({"elicitation": {"form": {}}})).await
    }

    pub async fn tools(&self) -> Vec<Json> {
        items(&send(self.rpc("tools/list", json!({}))).await.body["result"]["tools"])
    }

    pub async fn tool(&self, name: &str, arguments: Json) -> Result<Json, Refusal> {
        let request = self.rpc("tools/call", json!({"name": name, "arguments": arguments}));
        let answer = send(request.header("mcp-protocol-version", "2025-11-25")).await.body;
        if answer["code"] == "insufficient_scope" {
            return Err(Refusal(answer));
        }
        let result = &answer["result"];
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{name} has no result: {answer}"));
        assert!(text.chars().count() <= 40_000, "{name} gave {} characters", text.chars().count());
        let said: Json = serde_json::from_str(text).unwrap();
        if result["isError"] == true {
            assert_eq!(result.get("structuredContent"), None);
            return Box::pin(self.approve_own(Refusal(said))).await;
        }
        assert_eq!(result["structuredContent"], said);
        // `tests/console.rs` checks the link, which REST's answers lack.
        Ok(without(&said, &["_web_url"]))
    }

    pub async fn ok(&self, name: &str, arguments: Json) -> Json {
        self.tool(name, arguments.clone())
            .await
            .unwrap_or_else(|refusal| panic!("{name} {arguments} was refused: {}", refusal.0))
    }

    pub async fn refused(&self, name: &str, arguments: Json) -> Refusal {
        self.tool(name, arguments.clone())
            .await
            .map_or_else(|refusal| refusal, |result| panic!("{name} {arguments} went through: {result}"))
    }

    pub async fn create(&self, entity: &str, data: Json) -> Json {
        self.ok("create_record", json!({"entity": entity, "data": data})).await
    }

    pub async fn read(&self, entity: &str, id: impl Into<Json>) -> Json {
        self.ok("get_record", json!({"entity": entity, "id": id.into()})).await
    }

    pub async fn update(&self, entity: &str, id: impl Into<Json>, data: Json) -> Result<Json, Refusal> {
        self.tool("update_record", json!({"entity": entity, "id": id.into(), "data": data})).await
    }

    pub async fn delete(&self, entity: &str, id: impl Into<Json>) -> Result<Json, Refusal> {
        self.tool("delete_record", json!({"entity": entity, "id": id.into(), "confirm": true})).await
    }

    pub async fn restore(&self, entity: &str, id: impl Into<Json>) -> Result<Json, Refusal> {
        self.tool("restore_record", json!({"entity": entity, "id": id.into()})).await
    }

    pub async fn undo(&self, changes: &[&Json]) -> Result<Json, Refusal> {
        let ids: Vec<_> = changes.iter().map(|change| &change["_change_id"]).collect();
        self.tool("undo_changes", json!({"change_ids": ids, "confirm": true})).await
    }

    /// All the pages of `list_records`, `aggregate_records` or `get_audit`.
    pub async fn pages(&self, tool: &str, mut arguments: Json) -> Vec<Json> {
        let mut all = Vec::new();
        loop {
            let page = self.ok(tool, arguments.clone()).await;
            all.extend(items(
                page.get("records").or(page.get("groups")).or(page.get("changes")).unwrap_or(&page["entries"]),
            ));
            if page["next_cursor"].is_null() {
                return all;
            }
            arguments["cursor"] = page["next_cursor"].clone();
        }
    }

    /// One field of the records that pass a filter.
    pub async fn column(&self, entity: &str, field: &str, filter: Json) -> Json {
        pluck(&self.pages("list_records", json!({"entity": entity, "filter": filter, "limit": 1000})).await, field)
    }

    /// As [`Api::column`], for what comes only where it is asked for.
    pub async fn computed(&self, entity: &str, field: &str, filter: Json) -> Json {
        pluck(&self.pages("list_records", json!({"entity": entity, "filter": filter, "fields": [field]})).await, field)
    }

    pub async fn count(&self, entity: &str) -> Json {
        self.ok("list_records", json!({"entity": entity, "count": true, "limit": 1})).await["total"].clone()
    }

    pub async fn audit(&self, mut arguments: Json) -> Vec<Json> {
        arguments["limit"] = 1000.into();
        self.pages("get_audit", arguments).await
    }

    /// Creates many records in one batch.
    pub async fn fill(&self, entity: &str, rows: impl IntoIterator<Item = Json>) {
        let steps: Vec<_> =
            rows.into_iter().map(|data| json!({"action": "create", "entity": entity, "data": data})).collect();
        let answer = self.rest("POST changes", json!({"steps": steps})).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
    }
}

/// What an answer of [`Api::elicit`] asks the person.
pub fn question(asked: &Json) -> &str {
    asked["inputRequests"]["confirm"]["params"]["message"].as_str().unwrap_or_else(|| panic!("no question: {asked}"))
}

pub fn items(list: &Json) -> Vec<Json> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).clone()
}

pub fn pluck(items: &[Json], member: &str) -> Json {
    items.iter().map(|item| item[member].clone()).collect()
}

/// The value without these members, at any depth.
pub fn without(value: &Json, members: &[&str]) -> Json {
    match value {
        Json::Object(all) => Json::Object(
            all.iter()
                .filter(|(name, _)| !members.contains(&name.as_str()))
                .map(|(name, inner)| (name.clone(), without(inner, members)))
                .collect(),
        ),
        Json::Array(all) => all.iter().map(|inner| without(inner, members)).collect(),
        other => other.clone(),
    }
}

/// Whether `whole` has all that `part` has; lists item by item.
pub fn includes(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(whole), Json::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|whole| includes(whole, part)))
        }
        (Json::Array(whole), Json::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        _ => whole == part,
    }
}

#[track_caller]
pub fn assert_has(whole: &Json, part: Json) {
    assert!(includes(whole, &part), "expected {part}\n      in {whole}");
}

/// The least that a specimen needs, with these fields too.
pub fn specimen(more: Json) -> Json {
    let mut data = json!({"text": "plain", "flag": false, "count": 0});
    data.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    data
}

/// For a test's own SQL, which goes round a pooler: to the port in `ONEFOLD_TEST_DIRECT_PORT`, where that is set.
pub async fn connect(url: impl AsRef<str>) -> onefold::sea_orm::DatabaseConnection {
    let mut url = url.as_ref().to_owned();
    if let Ok(port) = std::env::var("ONEFOLD_TEST_DIRECT_PORT")
        && url.starts_with("postgres")
    {
        let mut direct = reqwest::Url::parse(&url).unwrap();
        direct.set_port(port.parse().ok()).unwrap();
        url = direct.into();
    }
    onefold::sea_orm::Database::connect(url).await.unwrap()
}
