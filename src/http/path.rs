use std::sync::Arc;

use poem::{FromRequest, Request, RequestBody};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::tenancy::{InLedger, Tenant};

/// Who is asking, and the variable parts of the path in their order.
pub struct RequestPath {
    pub tenant: Arc<Tenant>,
    parts: Vec<String>,
}

impl RequestPath {
    pub fn text(&self, index: usize) -> &str {
        &self.parts[index]
    }

    pub fn id(&self, index: usize) -> Result<Uuid> {
        let text = self.text(index);
        text.parse().map_err(|_| Code::InvalidPathId.because(format!("`{text:.100}` in the path is not a UUID.")))
    }

    /// The ledger that the first two ids name.
    pub async fn ledger(&self) -> Result<InLedger> {
        self.tenant.ledger(self.id(0)?, self.id(1)?, Code::NotFound).await
    }
}

impl FromRequest<'_> for RequestPath {
    async fn from_request(request: &Request, _: &mut RequestBody) -> poem::Result<Self> {
        let tenant = request.data().cloned().ok_or_else(|| Error::internal("the request has no tenant"))?;
        Ok(Self { tenant, parts: request.path_params()? })
    }
}
