//! The path of a request.

use std::sync::Arc;

use poem::{FromRequest, Request, RequestBody};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::tenancy::{InLedger, Tenant};

/// The names of an operation's path parameters, in order. The router knows them only by number, so the guard adds this
/// to each request.
#[derive(Clone)]
pub struct ParameterNames(Arc<[String]>);

impl ParameterNames {
    /// `template` is a path as the OpenAPI document has it, such as `/v1/webhooks/{webhook_id}`.
    pub fn of(template: &str) -> Self {
        let names = template.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        Self(names.map(String::from).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// The parameters of a request's path, and the tenant within whose data they are to be found.
pub struct RequestPath {
    pub tenant: Arc<Tenant>,
    names: ParameterNames,
    values: Vec<String>,
}

impl RequestPath {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// Panics if the route has no parameter of this name.
    pub fn text(&self, name: &str) -> &str {
        let index = self.names.iter().position(|known| known == name);
        &self.values[index.unwrap_or_else(|| panic!("the route has no parameter `{name}`"))]
    }

    pub fn id<Id: From<Uuid>>(&self, name: &str) -> Result<Id> {
        let text = self.text(name);
        let malformed = |_| Code::InvalidPathId.because(format!("`{text:.100}` in the path is not a UUID."));
        text.parse::<Uuid>().map(Id::from).map_err(malformed)
    }

    pub async fn ledger(&self) -> Result<InLedger> {
        self.tenant.ledger(self.id("organization_id")?, self.id("ledger_id")?, Code::NotFound).await
    }
}

impl FromRequest<'_> for RequestPath {
    async fn from_request(request: &Request, _: &mut RequestBody) -> poem::Result<Self> {
        let unguarded = || Error::internal("the request has no tenant");
        let tenant = request.data().cloned().ok_or_else(unguarded)?;
        let names = request.data().cloned().ok_or_else(unguarded)?;
        Ok(Self { tenant, names, values: request.path_params()? })
    }
}
