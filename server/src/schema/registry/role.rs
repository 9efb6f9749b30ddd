//! Roles, and the macro that declares them.

/// The role that every application has, and that passes every rule but `never`.
pub const ADMIN: &str = "admin";

/// Where a role holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Everywhere.
    Global,
    /// In one tenant, as one of its staff.
    Staff,
    /// In one tenant, as an outsider.
    Guest,
}

/// A role, as [`roles!`](crate::roles) declares it.
///
/// ```
/// # use onefold::prelude::*;
/// onefold::roles! { global { manager } }
///
/// fn most_discount(cx: &Cx) -> Decimal<2> {
///     if cx.has_role(roles::manager) { dec!(0.50) } else { dec!(0.10) }
/// }
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// As users and memberships hold it.
    pub name: &'static str,
    #[doc(hidden)]
    pub reach: Reach,
}

/// An application's roles. Tenant roles stand in rank order, highest first.
#[derive(Clone, Debug, Default)]
pub struct Roles(pub Vec<Role>);

impl Roles {
    pub fn get(&self, name: &str) -> Option<Role> {
        let admin = Role { name: ADMIN, reach: Reach::Global };
        self.0.iter().copied().chain([admin]).find(|role| role.name == name)
    }

    pub fn global(&self) -> Vec<&'static str> {
        let declared = self.0.iter().filter(|role| role.reach == Reach::Global);
        [ADMIN].into_iter().chain(declared.map(|role| role.name)).collect()
    }

    pub fn tenant(&self) -> Vec<&'static str> {
        self.0.iter().filter(|role| role.reach != Reach::Global).map(|role| role.name).collect()
    }

    /// The highest tenant role, which a tenant's founder gets.
    pub fn owner(&self) -> Option<&'static str> {
        self.tenant().first().copied()
    }

    /// Whether tenant role `held` ranks at or above `needed`.
    pub fn covers(&self, held: &str, needed: &str) -> bool {
        let rank = |name| self.0.iter().position(|role| role.name == name && role.reach != Reach::Global);
        matches!((rank(held), rank(needed)), (Some(held), Some(needed)) if held <= needed)
    }
}

/// Declares the application's roles. Call it once, at the root of the crate: rules look for it there.
///
/// `global` roles hold everywhere, and `admin` is always one of them. `tenant` roles hold in one tenant and are
/// ranked, highest first: `role(agent)` admits an owner too. `guest` roles are tenant roles that rank below those
/// and do not count as `staff`. Each group is optional.
///
/// ```standalone_crate
/// onefold::roles! {
///     global { sales }
///     tenant { owner, agent }
///     guest { customer }
/// }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! roles {
    (
        $(global { $($global:ident),* $(,)? })?
        $(tenant { $($staff:ident),* $(,)? })?
        $(guest { $($guest:ident),* $(,)? })?
    ) => {
        /// The roles of this application.
        #[allow(non_upper_case_globals, missing_docs)]
        pub mod roles {
            use $crate::__private::{Reach, Role};
            $($(pub const $global: Role = Role { name: stringify!($global), reach: Reach::Global };)*)?
            $($(pub const $staff: Role = Role { name: stringify!($staff), reach: Reach::Staff };)*)?
            $($(pub const $guest: Role = Role { name: stringify!($guest), reach: Reach::Guest };)*)?
            pub const admin: Role = Role { name: "admin", reach: Reach::Global };
            pub const ALL: &[Role] = &[$($($global,)*)? $($($staff,)*)? $($($guest,)*)?];
        }
    };
}
