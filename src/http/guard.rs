//! Who may call an operation. Every operation gets a guard by its tag and its method, so none can be forgotten.

use std::time::Duration;

use http_body_util::combinators::BoxBody;
use hyper::body::Body as _;
use poem::endpoint::BoxEndpoint;
use poem::http::{Method, header};
use poem::{Endpoint, Request, Response};
use tracing::Instrument;

use super::edge::RequestSummary;
use super::query::AllowedParameters;
use super::{ParameterNames, Service, upload};
use crate::error::{Code, Error, Result};
use crate::ids::DEFAULT_TENANT;
use crate::memory::usage;
use crate::registry::Scopes;
use crate::telemetry;

/// A refusal for going over a limit waits this long. Otherwise a client that tries again at once would get more of the
/// machine by being refused than by being served.
const OVER_QUOTA_DELAY: Duration = Duration::from_millis(100);
/// The memory that a streamed answer takes at least: the rows of a page or two, and their text.
const STREAM_BYTES: usize = 4 << 20;
/// The administrators' share of memory is kept under this id, which no tenant has.
const ADMINISTRATORS: &str = "";

/// What a caller must have to call an operation.
#[derive(Clone, Copy)]
pub enum Permission {
    Public,
    Admin,
    /// A token with these scopes. The operation then runs as the token's tenant.
    Tenant(Scopes),
}

impl Permission {
    pub fn of(tag: &str, method: &Method) -> Self {
        let verb = if method.is_safe() { "read" } else { "write" };
        match tag {
            "Probes" | "Login" => Self::Public,
            "Admin" => Self::Admin,
            _ => {
                let scope = format!("{}:{verb}", kebab_case(tag));
                Self::Tenant(Scopes::of_word(&scope).expect("every other tag is a resource"))
            }
        }
    }

    pub fn scopes(self) -> Option<Scopes> {
        match self {
            Self::Public => None,
            Self::Admin => Some(Scopes::ADMIN),
            Self::Tenant(scopes) => Some(scopes),
        }
    }
}

/// Turns a tag such as `AssetRates` into `asset-rates`.
fn kebab_case(tag: &str) -> String {
    let mut name = String::new();
    for letter in tag.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

/// An operation's endpoint, behind the checks of the caller's token, its tenant's quota and the query.
pub struct Guarded {
    pub permission: Permission,
    pub operation_id: &'static str,
    pub path_parameters: ParameterNames,
    pub query: AllowedParameters,
    pub endpoint: BoxEndpoint<'static>,
}

impl Endpoint for Guarded {
    type Output = Response;

    async fn call(&self, request: Request) -> poem::Result<Response> {
        let mut summary = RequestSummary { operation: self.operation_id, tenant: None };
        let span = telemetry::request_span(self.operation_id, request.headers());
        match self.serve(request, &mut summary).instrument(span).await {
            Ok(mut response) => {
                response.set_data(summary);
                Ok(response)
            }
            Err(mut error) => {
                if error.downcast_ref().is_some_and(|error: &Error| error.code == Code::OverQuota) {
                    tokio::time::sleep(OVER_QUOTA_DELAY).await;
                }
                error.set_data(summary);
                Err(error)
            }
        }
    }
}

impl Guarded {
    async fn serve(&self, mut request: Request, summary: &mut RequestSummary) -> poem::Result<Response> {
        let service = Service::of(&request)?;
        let (tenant, _in_flight) = match (self.permission, &service.auth) {
            (Permission::Public, _) => return self.run(request).await,
            (Permission::Admin, None) if self.operation_id == "getMetrics" => return self.run(request).await,
            (Permission::Admin, None) => {
                return Err(Code::TooLittleScope.because("The admin API is off, since authentication is.").into());
            }
            (Permission::Tenant(_), None) => service.platform.admit(DEFAULT_TENANT).await?,
            (_, Some(auth)) => {
                let token = request.headers().get(header::AUTHORIZATION).map(|value| value.to_str().unwrap_or("?"));
                let grant = auth.authenticate(token).await?;
                let admitted = match authorize(self.permission, grant.tenant_id.as_deref(), grant.scopes)? {
                    Some(tenant_id) => service.platform.admit(tenant_id).await?,
                    None => return self.run_in_memory_share(ADMINISTRATORS, request).await,
                };
                request.set_data(grant);
                admitted
            }
        };
        summary.tenant = Some(tenant.clone());
        request.set_data(tenant.clone());
        request.set_data(self.path_parameters.clone());
        self.run_in_memory_share(&tenant.id, request).await
    }

    /// Runs the operation within a tenant's share of memory.
    async fn run_in_memory_share(&self, tenant_id: &str, mut request: Request) -> poem::Result<Response> {
        usage::admit(tenant_id).inspect_err(|_| upload::discard(request.take_body()))?;
        let is_read = request.method().is_safe();
        let mut response = self.run(request).await?;
        // The answer to a change is sent in any case, since a 429 would say that nothing was changed.
        if is_read {
            let body = BoxBody::from(response.take_body());
            usage::reserve_total(body.size_hint().exact().map_or(STREAM_BYTES, |bytes| bytes as usize))?;
            response.set_body(body);
        }
        Ok(response)
    }

    async fn run(&self, request: Request) -> poem::Result<Response> {
        if let Some(query) = request.uri().query() {
            self.query.check(query)?;
        }
        self.endpoint.call(request).await
    }
}

/// Checks a token's scopes, and returns the tenant to act as. An administrator has none.
fn authorize(permission: Permission, tenant_id: Option<&str>, granted: Scopes) -> Result<Option<&str>> {
    let wanted = permission.scopes().unwrap_or_default();
    match (permission, tenant_id) {
        (Permission::Tenant(_), None | Some("")) => {
            Err(Code::MissingTenant.because("No claim of the token names a tenant."))
        }
        (Permission::Admin, _) if granted.allows(wanted) => Ok(None),
        (Permission::Admin, _) => Err(Code::TooLittleScope.because(format!(
            "This needs the scope `{wanted}`, which a provider's token has only if its `sub` is in \
            AUTH_ADMIN_SUBJECTS."
        ))),
        _ if !granted.allows(wanted) => Err(Code::TooLittleScope.because(format!("This needs the scope `{wanted}`."))),
        _ => Ok(tenant_id),
    }
}
