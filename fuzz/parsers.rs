//! Gives bytes to one of the parsers by the call that a user would make, so that the database sees what comes of them too.
//! The tests run its seeds, and what the fuzzer has found.

use std::io::{Cursor, Read, Write};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use onefold::{prelude::*, serde_json::Value, testing::TestApp};

mod spec {
    use onefold::prelude::*;

    #[enumeration]
    pub enum Size {
        Small,
        Large,
    }

    /// A field of each type.
    #[entity(soft_delete)]
    pub struct Sample {
        #[field(key)]
        pub id: i64,
        #[field(label, search, language = english)]
        pub text: Option<String>,
        pub flag: Option<bool>,
        pub count: Option<i32>,
        #[field(as_string)]
        pub huge: Option<i64>,
        pub ratio: Option<f64>,
        pub price: Option<Decimal<2>>,
        pub uuid: Option<Uuid>,
        pub day: Option<Date>,
        pub at: Option<Timestamp>,
        pub size: Option<Size>,
        pub tags: Option<Vec<String>>,
        pub extra: Option<Json>,
        #[field(references = Sample, inverse = children)]
        pub parent_id: Option<i64>,
    }

    /// A key of several parts.
    #[entity]
    pub struct Place {
        #[field(key)]
        pub code: String,
        #[field(key)]
        pub day: Date,
        #[field(key)]
        pub uuid: Uuid,
        #[field(key)]
        pub number: i32,
    }

    pub fn app() -> App {
        App::new("fuzzed", "1").modules_in(module_path!())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Parser {
    Filters,
    Expressions,
    Search,
    Cursors,
    Ids,
    Cells,
    Archives,
}

impl Parser {
    pub const ALL: [Self; 7] =
        [Self::Filters, Self::Expressions, Self::Search, Self::Cursors, Self::Ids, Self::Cells, Self::Archives];
}

const UUID: &str = "0198c0de-0000-7000-8000-000000000000";
const SORT: [&str; 6] = ["-price", "ratio", "at", "size", "text", "parent.day"];
const ODS: &str = r#"mimetype
application/vnd.oasis.opendocument.spreadsheet\0content.xml
<office:document-content><office:body><office:spreadsheet><table:table table:name="A"><table:table-row>
<table:table-cell office:value-type="string"><text:p>count</text:p></table:table-cell>
<table:table-cell office:value-type="string"><text:p>day<text:s text:c="2"/></text:p></table:table-cell></table:table-row>
<table:table-row table:number-rows-repeated="2">
<table:table-cell office:value-type="float" office:value="1" table:number-rows-spanned="1"/>
<table:table-cell office:value-type="date" office:date-value="2021-01-31" table:number-columns-repeated="1"/>
</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"#;

pub struct Bench {
    app: TestApp,
    http: reqwest::Client,
    token: String,
}

/// An input that is no archive itself is the parts of one, between NUL bytes, each after a line with its name.
fn packed(input: &[u8]) -> Vec<u8> {
    if input.starts_with(b"PK") || input.starts_with(b"\xd0\xcf") {
        return input.into();
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for part in input.split(|byte| *byte == 0) {
        let (name, content) = part.split_at(part.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
        if archive.start_file(String::from_utf8_lossy(name).trim(), options).is_ok() {
            archive.write_all(content).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

fn unpacked(archive: &[u8]) -> Vec<u8> {
    let (mut archive, mut parts) = (zip::ZipArchive::new(Cursor::new(archive)).unwrap(), Vec::new());
    for at in 0..archive.len() {
        let mut file = archive.by_index(at).unwrap();
        let mut part = [file.name_raw(), b"\n"].concat();
        file.read_to_end(&mut part).unwrap();
        parts.extend((!part.starts_with(b"xl/theme") && !part.starts_with(b"docProps")).then_some(part));
    }
    parts.join(&0)
}

impl Bench {
    pub async fn new() -> Self {
        let app = TestApp::start(spec::app()).await.unwrap();
        let full = json!({
            "text": "Running water", "flag": true, "count": 7, "huge": "9223372036854775807", "ratio": 1e300, "uuid": UUID,
            "price": "9999999999999.99", "day": "2021-01-31", "at": "2021-01-31T09:30:00Z", "size": "large", "tags": ["a"],
        });
        let place = json!({"code": "a,b", "day": "2021-01-31", "uuid": UUID, "number": 1});
        let records = [
            ("sample", full),
            ("sample", json!({"parent_id": 1, "ratio": 1e-300})),
            ("sample", json!({})),
            ("place", place),
        ];
        for (entity, data) in records {
            app.admin().call("create_record", json!({"entity": entity, "data": data})).await.unwrap();
        }
        let token = app.admin().token("fuzzer", "write").await.unwrap();
        Self { http: reqwest::Client::builder().no_proxy().build().unwrap(), app, token }
    }

    fn request(&self, method: reqwest::Method, rest: &str) -> reqwest::RequestBuilder {
        self.http
            .request(method, format!("{}/api/v1/entities/sample/-/{rest}", self.app.url()))
            .bearer_auth(&self.token)
    }

    /// Inputs that are all accepted.
    pub async fn seeds(&self, parser: Parser) -> Vec<Vec<u8>> {
        let texts: &[&str] = match parser {
            Parser::Filters => &[
                r#"{"price": {"lt": "0.99", "ne": 1}, "or": [{"text": {"contains": "a"}}, {"not": {"ratio": 0.5}}]}"#,
                r#"{"children": {"some": {"parent.text": {"in": ["a", null]}}}, "size": {"lt": "large"}, "huge": {"is_null": true}}"#,
                r#"{"at": {"gte": "2021-01-31T09:30:00Z"}, "day": {"gt": {"field": "parent.day"}}, "tags": {"contains": "a"}}"#,
                r#"{"count * 2": {"not_in": "1,2"}, "children.count()": 1, "children": {"every": {"flag": true}}}"#,
            ],
            Parser::Expressions => &[
                "sum(price * count + 0.5) + avg(-(count - parent.count) * 2) + min(ratio * 2)",
                "share(sum(price / 3 where text != 'a''b' and not flag)) - median(count) / count(where day is null)",
                "percentile(if(count > 2, price, -1), 0.25) + max(children.avg(count where at < now()))",
                "count_distinct(parent.text)\nat:week",
                "max(day - parent.day)\nday:quarter",
            ],
            Parser::Search => &["run water", r#""running water" -dry"#, "İstanbul 東京 o'brien e-mail 3.5 🎵"],
            Parser::Ids => &["a%2Cb,2021-01-31,0198c0de-0000-7000-8000-000000000000,1"],
            Parser::Cells => &[
                "text,flag,count,huge,ratio,price,day,at,size,tags,parent\n\"a\"\"b\",yes,\"1,234\",-5,1e3,$1.50,31 Jan 2021,2021-01-31 09:30Z,Large,\"[\"\"a\"\"]\",Running water\n",
                "Report\n\nText;Price;Day;Flag\na;1.234,50 €;31.01.2021;0\nb;(2,00);1.2.21;1\n",
                "count\textra\n1\t{\"a\": 1}\n",
            ],
            Parser::Cursors => {
                let (mut page, mut seeds) = (json!({"entity": "sample", "sort": SORT, "limit": 1}), Vec::new());
                for _ in 0..2 {
                    page["cursor"] =
                        self.app.admin().call("list_records", page.clone()).await.unwrap()["next_cursor"].take();
                    seeds.push(URL_SAFE_NO_PAD.decode(page["cursor"].as_str().unwrap()).unwrap());
                }
                return seeds;
            }
            Parser::Archives => {
                let export = self.request(reqwest::Method::GET, "export?format=xlsx").send().await.unwrap();
                let parts = unpacked(&export.bytes().await.unwrap());
                return vec![packed(&parts), parts, ODS.replace("\\0", "\0").into()];
            }
        };
        texts.iter().map(|text| text.as_bytes().into()).collect()
    }

    pub async fn status(&self, parser: Parser, input: &[u8]) -> u16 {
        let text = String::from_utf8_lossy(input);
        let (tool, arguments): (_, Value) = match parser {
            Parser::Filters => ("list_records", json!({"entity": "sample", "filter": text})),
            Parser::Search => ("list_records", json!({"entity": "sample", "search": text})),
            Parser::Cursors => {
                ("list_records", json!({"entity": "sample", "sort": SORT, "cursor": URL_SAFE_NO_PAD.encode(input)}))
            }
            Parser::Ids => ("get_record", json!({"entity": "place", "id": text})),
            Parser::Expressions => {
                let (measure, groups) = text.split_once('\n').unwrap_or((&text, ""));
                let groups: Vec<_> = groups.lines().collect();
                ("aggregate_records", json!({"entity": "sample", "measures": {"m": measure}, "group_by": groups}))
            }
            Parser::Cells => return self.import("format=csv", input.into()).await,
            Parser::Archives => {
                let is_ods = input.starts_with(b"mimetype");
                return self.import(if is_ods { "format=ods" } else { "format=xlsx&mode=upsert" }, packed(input)).await;
            }
        };
        self.app.admin().call(tool, arguments).await.map_or_else(|error| error.code().status(), |_| 200)
    }

    async fn import(&self, options: &str, file: Vec<u8>) -> u16 {
        let request = self.request(reqwest::Method::POST, &format!("import?dry_run=true&{options}"));
        request.body(file).send().await.unwrap().status().as_u16()
    }
}
