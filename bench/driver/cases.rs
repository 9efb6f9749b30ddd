//! The cases, and one run of wrk.

use std::{fs, process::Command};

use onefold::{Error, Result, serde_json::json};

use crate::{
    contenders::{Contender, Product},
    process::output,
    seed::TENANT,
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Case {
    Get,
    Page,
    McpGet,
    McpPage,
    McpList,
    /// In protocol 2026-07-28, where the other MCP cases speak 2025-06-18.
    McpGetStateless,
    McpPageStateless,
    /// 25 records, each with the one that it refers to.
    Expansion,
    /// 50 records of one tenant among 100, under a rule about each.
    TenantPage,
    /// A word that ten records have.
    Search,
    Update,
    /// It reads a record, updates it, and creates two.
    Operation,
    /// Nine reads by id to one create.
    Mix,
    Create,
}

pub struct Run {
    pub per_second: f64,
    pub p99_ms: f64,
    pub cpu_us: f64,
}

/// Its share in tenths, its method, its path and its body.
type Request = (u8, &'static str, String, String);

impl Case {
    /// The reads come first, while every table has its seeded size.
    pub const ALL: [Case; 14] = [
        Case::Get,
        Case::Page,
        Case::McpGet,
        Case::McpPage,
        Case::McpList,
        Case::McpGetStateless,
        Case::McpPageStateless,
        Case::Expansion,
        Case::TenantPage,
        Case::Search,
        Case::Update,
        Case::Operation,
        Case::Mix,
        Case::Create,
    ];

    pub fn is_mcp(self) -> bool {
        matches!(self, Case::McpGet | Case::McpPage | Case::McpList) || self.is_stateless()
    }

    fn is_stateless(self) -> bool {
        matches!(self, Case::McpGetStateless | Case::McpPageStateless)
    }

    fn tool(self, product: Product) -> &'static str {
        match (self, product) {
            (Case::McpGet | Case::McpGetStateless, Product::Toolbox) => "get_item",
            (Case::McpGet | Case::McpGetStateless, _) => "get_record",
            (_, Product::Toolbox) => "list_items",
            _ => "list_records",
        }
    }

    fn headers(self, product: Product) -> String {
        match self.is_stateless() {
            true => format!("MCP-Protocol-Version=2026-07-28 Mcp-Method=tools/call Mcp-Name={}", self.tool(product)),
            false => "MCP-Protocol-Version=2025-06-18".into(),
        }
    }

    fn requests(self, Contender { entry, user, .. }: &Contender) -> Vec<Request> {
        let product = entry.product;
        let (root, query) = match product {
            Product::Onefold => ("/api/v1/entities/item", "filter[category]=@CATEGORY&sort=name&limit=50"),
            Product::Platformatic => ("/item/", "where.category.eq=@CATEGORY&orderby.name=asc&orderby.id=asc&limit=50"),

            Product::Floor | Product::Toolbox => ("/item", "category=@CATEGORY"),
        };
        let item = json!({
            "name": "New @ID", "category": "@CATEGORY", "city": "Oslo", "email": "new@example.com", "quantity": 1, "price": 100,
            "rating": 4.5, "active": true, "note": "A note about the item",
        });
        let one = format!("{}/@ID", root.trim_end_matches('/'));
        let get = |share| (share, "GET", one.clone(), String::new());
        let read = |path: &str| vec![(10, "GET", path.to_owned(), String::new())];
        let restock = |path: &str| vec![(10, "POST", path.to_owned(), r#"{"item_id": @ID, "quantity": 1}"#.to_owned())];
        let create = |share| (share, "POST", root.to_owned(), item.to_string());
        let rpc = |method: &str, params| {
            let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
            vec![(10, "POST", "/mcp".to_owned(), body.replace("\"@ID\"", "@ID"))]
        };
        let call = |arguments| {
            let mut params = json!({"name": self.tool(product), "arguments": arguments});
            if self.is_stateless() {
                params["_meta"] = json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                    "io.modelcontextprotocol/clientInfo": {"name": "wrk", "version": "4"},
                    "io.modelcontextprotocol/clientCapabilities": {},
                });
            }
            rpc("tools/call", params)
        };
        match (self, product) {
            (Case::Get, _) => vec![get(10)],
            (Case::Page, _) => vec![(10, "GET", format!("{root}?{query}"), String::new())],
            (Case::Expansion, Product::Onefold) => {
                read("/api/v1/entities/line?filter[id][lte]=@LATE&sort=-id&expand=item")
            }

            (Case::Expansion, _) => read("/line?up_to=@LATE"),
            (Case::TenantPage, Product::Onefold) => read("/api/v1/entities/memo?limit=50"),
            (Case::TenantPage, _) => read(&format!("/memo?tenant={TENANT}&user={user}")),
            (Case::Search, Product::Onefold) => read("/api/v1/entities/line?search=@WORD"),
            (Case::Search, _) => read("/search?search=@WORD"),
            (Case::Update, _) => {
                let method = if product == Product::Platformatic { "PUT" } else { "PATCH" };
                vec![(10, method, one, r#"{"quantity": @NUMBER}"#.into())]
            }
            (Case::Operation, Product::Onefold) => restock("/api/v1/operations/restock"),
            (Case::Operation, _) => restock("/restock"),
            (Case::Create, _) => vec![create(10)],
            (Case::Mix, _) => vec![get(9), create(1)],
            (Case::McpList, _) => rpc("tools/list", json!({})),
            (Case::McpGet | Case::McpGetStateless, Product::Toolbox) => call(json!({"id": "@ID"})),
            (Case::McpGet | Case::McpGetStateless, _) => call(json!({"entity": "item", "id": "@ID"})),
            (Case::McpPage | Case::McpPageStateless, Product::Toolbox) => call(json!({"category": "@CATEGORY"})),
            (Case::McpPage | Case::McpPageStateless, _) => {
                call(json!({"entity": "item", "filter": {"category": "@CATEGORY"}, "sort": ["name"], "limit": 50}))
            }
        }
    }

    /// Fails if any answer is an error, or lacks its records.
    pub fn run(self, contender: &Contender, seconds: u32) -> Result<Run> {
        let (script, entry) = (contender.folder.path().join("drive.lua"), contender.entry);
        fs::write(&script, include_str!("drive.lua"))?;
        let (wanted, times) = match self {
            Case::McpList => ("inputSchema", "2"),
            Case::Page | Case::TenantPage | Case::McpPage | Case::McpPageStateless => ("@example.com", "50"),
            Case::Expansion => ("@example.com", "25"),
            Case::Search => ("was counted", "10"),
            _ => ("@example.com", "1"),
        };
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "-c32", "--timeout=10s", &format!("-d{seconds}s"), "-s"])
            .arg(script)
            .arg(format!("http://127.0.0.1:{}", contender.port));
        wrk.args(["--", &contender.tokens[usize::from(self.is_mcp())], &self.headers(entry.product)]);
        wrk.args([&entry.rows.to_string(), wanted, times]);
        for (share, method, path, body) in self.requests(contender) {
            wrk.args([&share.to_string(), method, &path, &body]);
        }
        let (before, printed) = (contender.server.cpu_seconds()?, output(&mut wrk)?);
        let figures = printed.rsplit("result ").next().unwrap_or_default().split_whitespace().map(str::parse);
        match figures.collect::<Result<Vec<f64>, _>>()?[..] {
            [requests, micros, p99, 0.0] if requests > 0.0 => {
                let cpu_us = (contender.server.cpu_seconds()? - before) * 1e6 / requests;
                Ok(Run { per_second: requests * 1e6 / micros, p99_ms: p99 / 1e3, cpu_us })
            }
            _ => Err(Error::invalid(format!("{} gave wrong answers in {self:?}:\n{printed}", entry.name()))),
        }
    }
}
