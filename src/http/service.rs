//! The state that all requests share.

use std::sync::Arc;

use poem::{FromRequest, Request, RequestBody};
use tokio_util::sync::CancellationToken;

use super::AllowedOrigins;
use crate::auth::Auth;
use crate::error::Error;
use crate::tenancy::Platform;

/// What every request is served with.
pub struct Service {
    pub platform: Arc<Platform>,
    /// This is `None` while authentication is off. Every request is then the default tenant's.
    pub auth: Option<Auth>,
    /// The origins whose pages may call the API from a browser.
    pub allowed_origins: AllowedOrigins,
    /// This is cancelled when the server is about to stop, and wants to be sent no more requests.
    pub leaving: CancellationToken,
}

impl Service {
    pub(super) fn of(request: &Request) -> Result<&Self, Error> {
        request.data::<Arc<Self>>().map(Arc::as_ref).ok_or_else(|| Error::internal("the request has no service"))
    }
}

impl<'a> FromRequest<'a> for &'a Service {
    async fn from_request(request: &'a Request, _: &mut RequestBody) -> poem::Result<Self> {
        Ok(Service::of(request)?)
    }
}
