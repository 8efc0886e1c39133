//! Who may call an operation. Every operation gets a guard by its tag and its method, so none can be forgotten.

use std::time::Duration;

use poem::endpoint::BoxEndpoint;
use poem::http::{Method, header};
use poem::{Endpoint, Request, Response};

use super::Service;
use crate::auth::Scopes;
use crate::error::{Code, Error, Result};
use crate::tenancy::DEFAULT_TENANT;

/// A refusal for going over a limit waits this long. Otherwise a client that tries again at once would get more of the
/// machine by being refused than by being served.
const OVER_QUOTA_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    Admin,
    /// The operation then runs as the token's tenant.
    Tenant(Scopes),
}

impl Need {
    pub fn of(tag: &str, method: &Method) -> Self {
        let verb = if method.is_safe() { "read" } else { "write" };
        match tag {
            "Probes" | "Login" => Self::Nothing,
            "Admin" => Self::Admin,
            _ => Self::Tenant(
                Scopes::of_word(&format!("{}:{verb}", tag.to_lowercase())).expect("every other tag is a resource"),
            ),
        }
    }

    pub fn scopes(self) -> Option<Scopes> {
        match self {
            Self::Nothing => None,
            Self::Admin => Some(Scopes::ADMIN),
            Self::Tenant(scopes) => Some(scopes),
        }
    }
}

pub struct Guarded(pub Need, pub BoxEndpoint<'static>);

impl Endpoint for Guarded {
    type Output = Response;

    async fn call(&self, request: Request) -> poem::Result<Response> {
        let result = self.serve(request).await;
        if result
            .as_ref()
            .err()
            .and_then(poem::Error::downcast_ref)
            .is_some_and(|error: &Error| error.code == Code::OverQuota)
        {
            tokio::time::sleep(OVER_QUOTA_DELAY).await;
        }
        result
    }
}

impl Guarded {
    async fn serve(&self, mut request: Request) -> poem::Result<Response> {
        let Self(need, operation) = self;
        let service = Service::of(&request)?;
        let (tenant, _in_flight) = match (need, &service.auth) {
            (Need::Nothing, _) => return operation.call(request).await,
            (Need::Admin, None) => {
                return Err(Code::TooLittleScope.because("The admin API is off, since authentication is.").into());
            }
            (Need::Tenant(_), None) => service.platform.admit(DEFAULT_TENANT).await?,
            (_, Some(auth)) => {
                let token = request.headers().get(header::AUTHORIZATION).map(|value| value.to_str().unwrap_or("?"));
                let grant = auth.authenticate(token).await?;
                match authorize(*need, grant.tenant_id.as_deref(), grant.scopes)? {
                    Some(tenant_id) => service.platform.admit(tenant_id).await?,
                    None => return operation.call(request).await,
                }
            }
        };
        request.set_data(tenant);
        operation.call(request).await
    }
}

/// Returns the tenant to act as, which an administrator has none of.
fn authorize(need: Need, tenant_id: Option<&str>, held: Scopes) -> Result<Option<&str>> {
    let wanted = need.scopes().unwrap_or_default();
    match (need, tenant_id) {
        (Need::Tenant(_), None | Some("")) => Err(Code::MissingTenant.because("The token has no `tenantId` claim.")),
        (Need::Admin, Some(_)) => Err(Code::TooLittleScope.because("A tenant's token cannot administer tenants.")),
        _ if !held.allows(wanted) => Err(Code::TooLittleScope.because(format!("This needs the scope `{wanted}`."))),
        _ => Ok(tenant_id),
    }
}
