//! An application: its declarations, guides, migrations and state.

use std::{any::TypeId, process::ExitCode, sync::Arc, time::Duration};

use axum::Router;
use futures_util::future::LocalBoxFuture;
use include_dir::Dir;

use super::{cli, instance::Instance};
use crate::{
    app::mount,
    engine::States,
    schema::{Declared, Error, Registry, Result, Role, Roles, UntrustedPolicy},
    sql::{Catalog, Differences, Migration, Plan, Schema, View},
    surfaces::contract,
};

type Demo = Arc<dyn Fn(Instance) -> LocalBoxFuture<'static, Result<()>> + Send + Sync>;

/// An application, ready to [run](App::run) or to [test](crate::testing::TestApp). Make one with [`app!`](macro@crate::app).
///
/// ```no_run
/// use onefold::prelude::*;
///
/// struct Mailer;
///
/// async fn sample_records(instance: Instance) -> Result<()> {
///     instance.user("ada@example.com", &[]).await.map(drop)
/// }
///
/// fn main() -> std::process::ExitCode {
///     App::new("shop", "1.0.0").modules_in(module_path!()).state(Mailer).demo(sample_records).run()
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct App {
    pub(crate) declared: Declared,
    pub(crate) migrations: Result<Vec<Migration>, String>,
    pub(crate) states: States,
    pub(crate) routes: Router,
    pub(crate) demos: Vec<Demo>,
    pub(crate) instances: Vec<(&'static str, &'static str)>,
    /// For the operator, at the start.
    pub(crate) notices: Vec<String>,
}

/// The [`App`] of this crate. Call it at the crate's root, beside [`roles!`](crate::roles).
///
/// It takes in every module below the root, and embeds `guides/` and `spec/migrations/`. The compiler does not
/// notice a new file in those folders by itself, so a build script must name them with `cargo::rerun-if-changed`.
///
/// `spec/lib.rs` of the application that `onefold new` writes:
///
/// ```text
#[doc = include_str!("../../starter/lib.rs.in")]
/// ```
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "the roles are those of the calling crate")]
macro_rules! app {
    () => {{
        use $crate::__private::include_dir;
        static GUIDES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/guides");
        static MIGRATIONS: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/spec/migrations");
        $crate::App::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
            .roles(crate::roles::ALL)
            .modules_in(module_path!())
            .__embed(&GUIDES, &MIGRATIONS)
    }};
}

impl App {
    /// An application with no declarations of its own.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        let guides = vec![
            ("queries", include_str!("../../guides/queries.md")),
            ("changes", include_str!("../../guides/changes.md")),
        ];
        let declared =
            Declared { name, version, guides, forbidden_words: vec!["login", "logout"], ..Declared::default() };
        Self {
            declared,
            migrations: Ok(Vec::new()),
            states: States::new(),
            routes: Router::new(),
            demos: Vec::new(),
            instances: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Sets the roles, from the `roles::ALL` that [`roles!`](crate::roles) declares.
    pub fn roles(mut self, roles: &[Role]) -> Self {
        self.declared.roles = Roles(roles.to_vec());
        self
    }

    /// Takes in the entities and operations declared at or below a Rust path, such as `module_path!()`. Each child
    /// of the path is a module of the application.
    pub fn modules_in(mut self, path: &'static str) -> Self {
        self.declared.roots.push(path);
        self
    }

    /// Adds a guide, as a file `guides/{topic}.md` would. It replaces any earlier guide of that topic.
    pub fn guide(mut self, topic: &'static str, markdown: &'static str) -> Self {
        self.declared.guides.retain(|(earlier, _)| *earlier != topic);
        self.declared.guides.push((topic, markdown));
        self
    }

    /// Adds a prompt for MCP hosts, as a file `guides/prompts/{name}.md` would. It replaces any earlier one of that name.
    pub fn prompt(mut self, name: &'static str, markdown: &'static str) -> Self {
        self.declared.prompts.retain(|(earlier, _)| *earlier != name);
        self.declared.prompts.push((name, markdown));
        self
    }

    #[doc(hidden)]
    pub fn __embed(mut self, guides: &'static Dir<'static>, migrations: &Dir<'_>) -> Self {
        self.migrations = Migration::embedded(migrations);
        let texts = |folder: &'static Dir<'static>| {
            let files = folder
                .files()
                .filter(|file| file.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")));
            files.map(|file| {
                (
                    file.path().file_stem().and_then(|stem| stem.to_str()).unwrap_or_default(),
                    file.contents_utf8().unwrap_or_default(),
                )
            })
        };
        let app = texts(guides).fold(self, |app, (topic, text)| app.guide(topic, text));
        guides.get_dir("prompts").into_iter().flat_map(texts).fold(app, |app, (name, text)| app.prompt(name, text))
    }

    /// Adds words that no tool's name may contain, beside `login` and `logout`. They keep what needs a browser or
    /// a person from being offered to models by mistake.
    pub fn forbid_in_tool_names(mut self, words: impl IntoIterator<Item = &'static str>) -> Self {
        self.declared.forbidden_words.extend(words);
        self
    }

    /// Once an agent has read an `untrusted` field, has its writes wait for approval for this long, but for the `safe`
    /// ones. Each of those is an operation, or an entity with an action, a transition or a field.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let safe = ["comment.create", "ticket.resolve", "ticket.priority", "merge_tickets"];
    /// let app = onefold::App::new("desk", "1.0.0").after_untrusted_text(Duration::from_secs(3_600), safe);
    /// ```
    pub fn after_untrusted_text(mut self, duration: Duration, safe: impl IntoIterator<Item = &'static str>) -> Self {
        // Longer than any credential lasts, and within what a date can hold.
        let duration = duration.min(Duration::from_secs(100 * 365 * 86_400));
        self.declared.after_untrusted =
            Some(UntrustedPolicy { duration, names: safe.into_iter().collect(), safe: Vec::new() });
        self
    }

    /// Gives handlers a value, such as a mailer, which they ask for by its type as a [`State`](crate::State).
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.declared.states.push(TypeId::of::<T>());
        self.states.insert(TypeId::of::<T>(), Arc::new(value));
        self
    }

    /// Serves plain axum routes beside the generated ones. No sign-in or rule applies to them. They can take the
    /// running [`Instance`] as an `axum::Extension`.
    pub fn routes(mut self, routes: Router) -> Self {
        self.routes = self.routes.merge(routes);
        self
    }

    /// Adds sample records for `serve --demo`, which runs `fill` once for each database.
    pub fn demo<F: Future<Output = Result<()>> + 'static>(mut self, fill: fn(Instance) -> F) -> Self {
        self.demos.push(Arc::new(move |instance| Box::pin(fill(instance))));
        self
    }

    /// Names a place where the application runs, by its public URL. The plugin that `gen` writes has an MCP server
    /// for each, or for `http://127.0.0.1:8080` where none is named.
    pub fn deployed_at(mut self, name: &'static str, url: &'static str) -> Self {
        self.instances.push((name, url));
        self
    }

    /// Migrates the database and starts the background work, and gives the routes to merge into your own axum router,
    /// at its root. The settings come from the `ONEFOLD_` variables, and from `flags` as on the command line.
    /// `--public-url` is needed. Listening, logging and stopping are yours.
    pub async fn mount(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Result<(Router, Instance)> {
        mount(self, flags.into_iter().map(Into::into).collect()).await
    }

    /// Runs the command line: `serve`, `import`, `gen` and the rest. Call it from `main`.
    pub fn run(self) -> ExitCode {
        cli::run(self)
    }

    /// The registry and the embedded migrations, where they agree.
    pub(crate) fn migrated_registry(&self) -> Result<(&'static Registry, Vec<Migration>)> {
        let migrations = self.migrations.clone().map_err(Error::invalid)?;
        let registry = self.registry(&migrations)?;
        let plan = Plan::new(&migrations, Schema::declared(&registry.entities)).map_err(Error::invalid)?;
        if plan.is_empty() {
            return Ok((registry, migrations));
        }
        let first = plan.steps.first().map(|step| format!(" ({step})")).unwrap_or_default();
        Err(Error::invalid(format!(
            "The declarations are ahead of the migrations{first}. Run `cargo xtask gen`, and build again."
        )))
    }

    /// Links and checks the declarations, as they stand after `migrations`.
    pub(crate) fn registry(&self, migrations: &[Migration]) -> Result<&'static Registry> {
        self.adjusted_registry(migrations, |_| ())
    }

    /// The same, tied to the tables of others, with what the operator should know of those.
    pub(crate) fn bound_registry(
        &self,
        migrations: &[Migration],
        catalog: &Catalog,
    ) -> Result<(&'static Registry, Vec<String>)> {
        let mut found = Differences::default();
        let registry = self.adjusted_registry(migrations, |registry| found = catalog.bind(registry));
        if found.faults.is_empty() {
            return Ok((registry?, [self.notices.clone(), found.notices].concat()));
        }
        Err(Error::invalid(format!("The database differs from the declarations:\n- {}", found.faults.join("\n- "))))
    }

    fn adjusted_registry(
        &self,
        migrations: &[Migration],
        adjust: impl FnOnce(&mut Registry),
    ) -> Result<&'static Registry> {
        let schema = Schema::after(migrations).map_err(Error::invalid)?;
        let registry = self.declared.build(|registry| {
            schema.lend_audit_names(registry);
            adjust(registry);
        });
        let mistakes = match registry.map(|registry| {
            (registry, [View::system(registry).computed_mistakes(), contract::mistakes(registry)].concat())
        }) {
            Ok((registry, mistakes)) if mistakes.is_empty() => return Ok(registry),
            Ok((_, mistakes)) | Err(mistakes) => mistakes,
        };
        Err(Error::invalid(format!("The declarations have mistakes:\n- {}", mistakes.join("\n- "))))
    }
}
