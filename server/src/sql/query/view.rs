//! What one caller may see and do. Every name that a caller gives is resolved here, so what is hidden from them is
//! refused exactly as what does not exist.

use std::sync::Arc;

use uuid::Uuid;

use super::{
    binder::{Binder, Change},
    cond::Cond,
};
use crate::schema::{
    Action, ApprovalRule, Caller, CoreTool, Entity, Error, Exposure, Field, Guide, Kind, Operation, Registry, Result,
    Rule, Scope, Source, Test, Transition, Trigger, Value, sign_in, spelling,
};

/// On whose authority a call acts.
#[derive(Clone, Debug)]
pub enum Authority {
    /// The caller's rules apply.
    Caller,
    /// No rule applies, but tenants stay apart: only these are within reach, or all for an admin.
    Elevated(Option<Arc<[Uuid]>>),
    /// The runtime's own, for cascades and the built-in operations.
    System,
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub registry: &'static Registry,
    pub caller: Option<&'a Caller>,
    pub authority: &'a Authority,
    /// The least exposed declarations that can be named.
    pub depth: Exposure,
}

impl<'a> View<'a> {
    pub fn of(registry: &'static Registry, caller: Option<&'a Caller>, depth: Exposure) -> Self {
        Self { registry, caller, authority: &Authority::Caller, depth }
    }

    /// It sees everything.
    pub fn system(registry: &'static Registry) -> Self {
        Self { registry, caller: None, authority: &Authority::System, depth: Exposure::Internal }
    }

    pub fn is_admin(&self) -> bool {
        self.caller.is_some_and(Caller::is_admin)
    }

    pub fn is_agent(&self) -> bool {
        self.caller.is_some_and(|caller| caller.is_agent)
    }

    /// Whether an agent may see less of the entity than its user does.
    pub fn keeps_from_agents(&self, entity: &'static Entity) -> bool {
        let hides = |field: &Field| field.withheld || field.read.iter().any(|rule| self.asks_for_agent(entity, rule));
        self.hides_records_from_agents(entity) || entity.fields.iter().any(hides)
    }

    pub fn hides_records_from_agents(&self, entity: &'static Entity) -> bool {
        self.asks_for_agent(entity, &entity.rules.read)
    }

    fn asks_for_agent(&self, entity: &'static Entity, rule: &Rule) -> bool {
        self.binder(Action::Read, Change::Still).asks_for_agent(Some(entity), &rule.test)
    }

    /// The one tenant that the credential reaches, where it is narrowed to one.
    pub fn only_tenant(&self) -> Option<Uuid> {
        self.caller.and_then(|caller| caller.tenant)
    }

    pub fn under_rules(&self) -> bool {
        matches!(self.authority, Authority::Caller)
    }

    fn binder(&self, action: Action, change: Change<'a>) -> Binder<'a> {
        Binder { registry: self.registry, caller: self.caller, action, change, guarded: true }
    }

    /// The records for which `rule` admits the caller.
    pub fn passing(&self, entity: &'static Entity, rule: &Rule, action: Action, change: Change<'a>) -> Cond {
        let within = |tenants: &[Uuid]| {
            entity
                .tenant_field()
                .map_or(Cond::TRUE, |field| Cond::one_of(field, tenants.iter().copied().map(Value::Uuid)))
        };
        let granted = || self.only_tenant().map_or(Cond::TRUE, |only| within(&[only]));
        match self.authority {
            Authority::System | Authority::Elevated(None) => Cond::TRUE,
            Authority::Elevated(Some(tenants)) => within(tenants),
            Authority::Caller if rule.is_never() => Cond::FALSE,
            Authority::Caller if self.is_admin() => {
                granted().and(self.binder(action, change).bind_admin(Some(entity), &rule.test))
            }
            Authority::Caller => {
                let binder = self.binder(action, change);
                let as_member = self.caller.map_or(Cond::FALSE, |_| {
                    within(&binder.tenants(&Test::Member, false)).and(binder.bind(entity, &rule.test, false))
                });
                Cond::any(
                    binder
                        .public(entity, &rule.test)
                        .map(|public| public.and(granted()))
                        .into_iter()
                        .chain([as_member]),
                )
            }
        }
    }

    /// The records for which a condition holds. Unlike a rule, it makes no exception for an admin.
    pub fn meeting(&self, entity: &'static Entity, condition: &Rule, change: Change<'a>) -> Cond {
        Binder { guarded: false, ..self.binder(Action::Update, change) }.bind(entity, &condition.test, false)
    }

    pub fn rows(&self, entity: &'static Entity, action: Action, change: Change<'a>) -> Cond {
        if entity.mapping.is_read_only && action != Action::Read {
            return Cond::FALSE;
        }
        self.passing(entity, entity.rules.of(action), action, change)
    }

    /// The records that the caller may read, in the bin or not.
    pub fn readable(&self, entity: &'static Entity) -> Cond {
        self.rows(entity, Action::Read, Change::Still)
    }

    /// A field's rule, on a record that the caller is known to reach.
    fn field_rule(&self, entity: &'static Entity, rule: Option<&Rule>, action: Action, change: Change<'a>) -> Cond {
        let Some(rule) = rule.filter(|_| self.under_rules()) else { return Cond::TRUE };
        let binder = self.binder(action, change);
        let open_to_outsiders = || {
            let mut actions = [Action::Read, Action::Create].into_iter();
            actions.any(|action| self.binder(action, change).public(entity, &entity.rules.of(action).test).is_some())
        };
        if rule.is_never() {
            Cond::FALSE
        } else if self.is_admin() {
            binder.bind_admin(Some(entity), &rule.test)
        } else if self.caller.is_none() || open_to_outsiders() {
            self.passing(entity, rule, action, change)
        } else {
            binder.bind(entity, &rule.test, false)
        }
    }

    fn withholds(&self, field: &Field) -> bool {
        field.withheld && self.is_agent()
    }

    /// The records in which the caller may read a field.
    pub fn mask(&self, entity: &'static Entity, field: &Field) -> Cond {
        match field.is_secret() || self.withholds(field) {
            true => Cond::Always(!self.under_rules()),
            false => self.field_rule(entity, field.read.as_ref(), Action::Read, Change::Still),
        }
    }

    /// The records in which the caller may write a field. Without a rule of its own, it is those who may read it.
    pub fn writable(&self, entity: &'static Entity, field: &Field, change: Change<'a>) -> Cond {
        match &field.write {
            _ if self.withholds(field) => Cond::Always(!self.under_rules()),
            Some(rule) => self.field_rule(entity, Some(rule), Action::Update, change),
            None => self.field_rule(entity, field.read.as_ref(), Action::Read, change),
        }
    }

    /// Whether the rules allow the action on some record, whatever the credential's scope.
    pub fn may(&self, entity: &'static Entity, action: Action) -> bool {
        let needs_sight = !matches!(action, Action::Read | Action::Create);
        entity.exposure <= self.depth
            && (action != Action::Restore || entity.soft_delete)
            && !self.rows(entity, action, Change::Possible).is(false)
            && !(needs_sight && self.readable(entity).is(false))
    }

    /// The moves of the entity's state machines that the caller may make on some record.
    pub fn transitions(&self, entity: &'static Entity) -> Vec<(&'static Field, &'static Transition)> {
        let is_open =
            |transition| self.may(entity, Action::Read) && !self.moving(entity, transition, Change::Possible).is(false);
        entity.transitions().filter(|(_, transition)| is_open(transition)).collect()
    }

    /// The records that the caller may make a transition on, whatever their state.
    pub fn moving(&self, entity: &'static Entity, transition: &Transition, change: Change<'a>) -> Cond {
        let passing = |rule| self.passing(entity, rule, Action::Update, change);
        let owner = transition.operation.and_then(|name| self.registry.operation(name)).filter(|_| self.under_rules());
        passing(&transition.access).and(match owner {
            _ if entity.mapping.is_read_only => Cond::FALSE,
            Some(owner) if !self.may_call(owner) => Cond::FALSE,
            Some(owner) if entity.tenant.is_some() => passing(&owner.access),
            _ => Cond::TRUE,
        })
    }

    /// The actions that both the rules and the credential allow.
    pub fn actions(&self, entity: &'static Entity) -> Vec<Action> {
        let allowed = |action: &Action| self.may(entity, *action) && self.has_scope(scope_for(*action));
        Action::ALL.into_iter().filter(allowed).collect()
    }

    pub fn has_scope(&self, scope: Scope) -> bool {
        self.caller.is_none_or(|caller| caller.scope >= scope)
    }

    /// Checks the credential's scope, which binds admins and elevated handlers too. The runtime's own writes follow
    /// from a call whose scope has been checked.
    pub fn need_scope(&self, action: Action) -> Result<()> {
        let bound = self.caller.filter(|_| !matches!(self.authority, Authority::System));
        bound.map_or(Ok(()), |caller| caller.need(scope_for(action)))
    }

    pub fn entities(&self) -> impl Iterator<Item = &'static Entity> + use<'a> {
        let view = *self;
        self.registry.entities.iter().filter(move |entity| view.knows(entity))
    }

    fn knows(&self, entity: &'static Entity) -> bool {
        self.may(entity, Action::Read) || self.may(entity, Action::Create)
    }

    pub fn entity(&self, name: &str) -> Result<&'static Entity> {
        self.registry.entity(name).filter(|entity| self.knows(entity)).ok_or_else(|| {
            let names: Vec<_> = self.entities().map(|entity| entity.name).collect();
            self.caller.map_or_else(sign_in, |_| Error::not_found(spelling::unknown("entity", name, &names)))
        })
    }

    pub fn readable_entity(&self, name: &str) -> Result<&'static Entity> {
        let entity = self.entity(name)?;
        if self.may(entity, Action::Read) {
            Ok(entity)
        } else {
            Err(self.refusal(format!("You may not read {name} records.")))
        }
    }

    pub fn readable_fields(&self, entity: &'static Entity) -> Vec<&'static Field> {
        entity.fields.iter().filter(|field| !self.mask(entity, field).is(false)).collect()
    }

    /// Whether the caller could give this field in some write.
    pub fn may_write(&self, entity: &'static Entity, field: &Field) -> bool {
        field.source == Source::Given
            && (self.may(entity, Action::Create) || self.may(entity, Action::Update))
            && !self.writable(entity, field, Change::Possible).is(false)
    }

    /// Whether the caller could give this field in a create, or in an update.
    pub fn writes(&self, entity: &'static Entity, field: &Field, action: Action) -> bool {
        let is_generated = entity.generated_key().is_some_and(|key| key.index == field.index);
        let suits = match action {
            Action::Create => !is_generated || (entity.tenant.is_none() && self.is_admin()),
            _ => entity.can_update(field),
        };
        suits && field.transitions.is_empty() && self.may(entity, action) && self.may_write(entity, field)
    }

    /// The fields that exist as far as the caller can tell.
    pub fn known_fields(&self, entity: &'static Entity) -> Vec<&'static Field> {
        entity
            .fields
            .iter()
            .filter(|field| !self.mask(entity, field).is(false) || self.may_write(entity, field))
            .collect()
    }

    /// Whether the caller can tell that what an approval is about exists.
    pub fn knows_approval(&self, entity: &'static Entity, approval: &ApprovalRule) -> bool {
        let is_about = |field: &Field| match approval.on {
            Trigger::Field(at) => field.index == at,
            Trigger::Transition(name) => field.transitions.iter().any(|transition| transition.name == name),
            Trigger::Actions(_) | Trigger::Call => true,
        };
        self.knows(entity) && self.known_fields(entity).into_iter().any(is_about)
    }

    /// The caller's tenants in which their role is not a guest's.
    pub fn staff_tenants(&self) -> Vec<Uuid> {
        self.binder(Action::Read, Change::Still).tenants(&Test::Staff, false)
    }

    /// The tenants in which a rule about the caller alone holds, or `None` for all.
    pub fn tenants_passing(&self, rule: &Rule) -> Option<Arc<[Uuid]>> {
        let binder = self.binder(Action::Read, Change::Still);
        let tenants = binder.tenants(&Test::Member, false).into_iter();
        match self.is_admin() {
            true => self.only_tenant().map(|only| [only].into()),
            false => Some(tenants.filter(|tenant| binder.admits(&rule.test, Some(*tenant))).collect()),
        }
    }

    /// Whether a rule about the caller alone holds, in some tenant or outside any.
    pub fn admitted_by(&self, rule: &Rule) -> bool {
        self.admitted_anywhere(rule)
            || (!self.is_admin() && self.tenants_passing(rule).is_some_and(|tenants| !tenants.is_empty()))
    }

    /// Whether it holds whatever the tenant.
    pub fn admitted_anywhere(&self, rule: &Rule) -> bool {
        let binder = self.binder(Action::Read, Change::Still);
        match self.is_admin() {
            true => !rule.is_never() && binder.bind_admin(None, &rule.test).is(true),
            false => binder.admits(&rule.test, None),
        }
    }

    pub fn may_read_guide(&self, guide: &Guide) -> bool {
        guide.audience.is_none_or(|role| self.admitted_by(&Rule { test: Test::Role(role), text: role }))
    }

    pub fn may_call(&self, operation: &Operation) -> bool {
        operation.exposure <= self.depth && self.admitted_by(&operation.access)
    }

    /// The operations that are of use to the caller: their rule, their credential and, for the generic writes, some
    /// entity allows them.
    pub fn operations(&self) -> Vec<&'static Operation> {
        let somewhere = |action| self.entities().any(|entity| self.may(entity, action));
        let updates = somewhere(Action::Update) || self.entities().any(|entity| !self.transitions(entity).is_empty());
        let open = |operation: &&Operation| self.may_call(operation) && self.has_scope(operation.scope());
        let mut operations: Vec<_> = self.registry.operations.iter().filter(open).collect();
        let own_writes = operations.iter().any(|operation| !operation.builtin && operation.writes());
        let may_propose = operations.iter().any(|operation| {
            !operation.is_generic()
                && (operation.writes() || operation.outside_effects || !operation.approvals.is_empty())
        });
        let reaches_services = self.caller.is_some_and(Caller::reaches_services);
        let takes_files = operations.iter().any(|operation| operation.takes_files);
        let has_files = |entity| self.readable_fields(entity).iter().any(|field| matches!(field.kind, Kind::File));
        operations.retain(|operation| {
            use CoreTool::*;
            match operation.tool {
                Some(
                    CreateRecord | UpdateRecord | DeleteRecord | BulkDeleteRecords | RestoreRecord | CreateUploadLink
                    | CreateDownloadLink,
                ) if reaches_services => true,
                Some(ReadOperation | CallOperation | CallDestructiveOperation) => reaches_services,
                Some(CreateRecord) => somewhere(Action::Create),
                Some(UpdateRecord) => updates,
                Some(DeleteRecord | BulkDeleteRecords) => somewhere(Action::Delete),
                Some(RestoreRecord) => somewhere(Action::Restore),
                Some(CreateUploadLink) => takes_files || somewhere(Action::Create) || somewhere(Action::Update),
                Some(GetProposal) => {
                    let writes = reaches_services || updates || somewhere(Action::Create) || somewhere(Action::Delete);
                    may_propose || (writes && self.has_scope(Scope::Write))
                }
                Some(CreateDownloadLink) => self.entities().any(has_files),
                Some(ApplyChanges | UndoChanges) => {
                    updates || own_writes || somewhere(Action::Create) || somewhere(Action::Delete)
                }
                _ => true,
            }
        });
        operations
    }

    /// A refusal by the rules. For a caller who is not signed in, the cure is to sign in.
    pub fn refusal(&self, detail: String) -> Error {
        self.caller.map_or_else(sign_in, |_| Error::forbidden(detail))
    }
}

fn scope_for(action: Action) -> Scope {
    match action {
        Action::Read => Scope::Read,
        Action::Delete => Scope::Delete,
        _ => Scope::Write,
    }
}
