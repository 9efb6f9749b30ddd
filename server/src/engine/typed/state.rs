//! The application's own values, by type.

use std::{any::TypeId, ops::Deref, sync::Arc};

use crate::{
    engine::Engine,
    schema::{Error, Result},
};

/// A value that the application gave to [`App::state`](crate::App::state). An operation gets it by taking a
/// parameter of this type.
///
/// ```standalone_crate
/// use onefold::{prelude::*, testing::TestApp};
///
/// pub struct Motto(&'static str);
///
/// /// Give the motto.
/// #[operation(read_only)]
/// pub async fn get_motto(_cx: &Cx, motto: State<Motto>) -> Result<String> {
///     Ok(motto.0.into())
/// }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let app = TestApp::start(App::new("shop", "1.0.0").modules_in(module_path!()).state(Motto("Mind the gap"))).await?;
/// assert_eq!(app.admin().call("get_motto", json!({})).await?["result"], "Mind the gap");
/// # Ok(()) }
/// ```
pub struct State<T>(Arc<T>);

impl Engine {
    pub(crate) fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>> {
        let state = self.states.get(&TypeId::of::<T>()).and_then(|state| state.clone().downcast().ok());
        state
            .map(State)
            .ok_or_else(|| Error::internal(format!("`App::state` was given no {}", std::any::type_name::<T>())))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}
