//! Migrations, on populated tables of a real database. The declarations are made at run time, so that a test can
//! edit them as an author would between two runs of `gen`.

use serde_json::{Value as Json, json};

use crate::{
    app::{App, Client, Instance, ModuleSettings, testing::TestDatabase},
    schema::{Entity, Field, Kind, OnDelete, Reference, Result, Rule, Rules},
    sql::{Dialect, Migration, Plan, Schema},
    store::Store,
};

mod changes;
mod failures;
mod history;
mod indexes;
mod random_edits;

/// An entity with the key `id`, and these fields after it.
pub fn entity(name: &'static str, fields: impl IntoIterator<Item = Field>) -> Entity {
    let rule = Rule::admin_only;
    let rules = Rules { read: rule(), create: rule(), update: rule(), delete: rule(), restore: rule() };
    let fields = [Field::new("id", Kind::I64)].into_iter().chain(fields).collect();
    Entity { key: vec![0], fields, ..Entity::new(name, rules) }
}

pub fn optional(name: &'static str, kind: Kind) -> Field {
    Field { nullable: true, ..Field::new(name, kind) }
}

pub fn reference(name: &'static str, target: &'static str, on_delete: OnDelete) -> Field {
    let relation = format!("{name}_record").leak();
    Field { reference: Some(Reference { target, relation, inverse: None, on_delete }), ..optional(name, Kind::I64) }
}

fn app_of(entities: &[Entity]) -> App {
    let mut app = App::new("evolving", "1");
    app.declared.entities = entities.iter().cloned().map(Entity::completed).collect();
    app
}

/// An application's migrations so far, and its database.
pub struct Project {
    migrations: Vec<Migration>,
    pub store: Store,
    instance: Option<Instance>,
    database: TestDatabase,
}

impl Project {
    pub async fn new(entities: &[Entity]) -> Self {
        let database = TestDatabase::create().await.unwrap();
        let store = Store::open(database.url(), Default::default()).await.unwrap();
        let mut project = Self { migrations: Vec::new(), store, instance: None, database };
        project.evolve(entities).await.unwrap();
        project
    }

    pub fn plan(&self, entities: &[Entity]) -> Plan {
        let registry = app_of(entities).registry(&self.migrations).unwrap();
        Plan::new(&self.migrations, Schema::declared(&registry.entities)).unwrap()
    }

    /// Plans the next migration, allowing any loss, and starts the new build.
    pub async fn evolve(&mut self, entities: &[Entity]) -> Result<()> {
        let plan = self.plan(entities);
        assert_eq!(plan.refusals, [""; 0]);
        self.start(entities, plan.migration(None)).await?;
        assert!(self.plan(entities).is_empty(), "a second gen has nothing to do");
        Ok(())
    }

    async fn start(&mut self, entities: &[Entity], next: Migration) -> Result<()> {
        let (app, migrations) = (app_of(entities), [self.migrations.as_slice(), &[next]].concat());
        // A new build has new connections, with no statements prepared against the old tables.
        let store = Store::open(self.database.url(), Default::default()).await?;
        self.instance = Some(
            Instance::open(
                &app,
                app.registry(&migrations)?,
                &migrations,
                (store.clone(), ModuleSettings::in_folder(self.database.folder())?, self.database.keys(&store)),
                "admin@localhost",
            )
            .await?,
        );
        std::mem::replace(&mut self.store, store).close().await;
        self.migrations = migrations;
        Ok(())
    }

    pub fn admin(&self) -> Client {
        self.instance.as_ref().unwrap().admin()
    }

    async fn create(&self, entity: &str, data: Json) -> Result<Json> {
        self.admin().call("create_record", json!({"entity": entity, "data": data})).await
    }

    async fn delete(&self, entity: &str, id: i64) -> Json {
        self.admin().call("delete_record", json!({"entity": entity, "id": id, "confirm": true})).await.unwrap()
    }

    pub async fn records(&self, entity: &str) -> Vec<Json> {
        let page = self.admin().call("list_records", json!({"entity": entity, "limit": 1000})).await.unwrap();
        page["records"].as_array().unwrap().clone()
    }

    async fn column(&self, entity: &str, field: &str) -> Json {
        self.records(entity).await.iter().map(|record| record[field].clone()).collect()
    }

    /// The columns, indexes and constraints as the database itself reports them, without the names that it was given.
    async fn actual_schema(&self) -> Vec<String> {
        let sql = match self.store.dialect() {
            Dialect::Sqlite => {
                "SELECT t.name || ' column ' || c.name || ' ' || c.type || c.\"notnull\" || c.pk || coalesce(c.dflt_value, '') \
                 || (t.sql LIKE '%AUTOINCREMENT%') || (t.sql LIKE '%STRICT') \
                 FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' \
                 UNION ALL SELECT t.name || ' index ' || i.\"unique\" || i.partial || (SELECT group_concat(name) FROM pragma_index_info(i.name)) \
                 FROM sqlite_master t, pragma_index_list(t.name) i WHERE t.type = 'table' \
                 UNION ALL SELECT t.name || ' reference ' || f.\"from\" || ' ' || f.\"table\" || '.' || f.\"to\" \
                 FROM sqlite_master t, pragma_foreign_key_list(t.name) f WHERE t.type = 'table'"
            }
            Dialect::Postgres => {
                "SELECT concat_ws(' ', table_name, 'column', column_name, data_type, is_nullable, collation_name, column_default, is_identity) \
                 FROM information_schema.columns WHERE table_schema = 'public' \
                 UNION ALL SELECT regexp_replace(indexdef, 'INDEX \\S+', 'INDEX') FROM pg_indexes WHERE schemaname = 'public' \
                 UNION ALL SELECT conrelid::regclass || ' ' || pg_get_constraintdef(oid) FROM pg_constraint \
                 WHERE connamespace = 'public'::regnamespace"
            }
        };
        let rows = self.store.reader().fetch(sql, Vec::new()).await.unwrap();
        let mut facts: Vec<String> = rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect();
        facts.sort();
        facts
    }

    async fn assert_as_if_fresh(&self, entities: &[Entity]) {
        assert_eq!(self.actual_schema().await, Project::new(entities).await.actual_schema().await);
    }
}
