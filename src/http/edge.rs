//! What happens around every request: its id, the first refusals, and the rendering and logging of errors.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use poem::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use poem::{Endpoint, IntoResponse, Request, Response};
use poem_openapi::error::{ParseParamError, ParsePathError};
use uuid::Uuid;

use super::{Service, cors, reply};
use crate::error::{Code, Error, Result};
use crate::telemetry;
use crate::tenancy::Tenant;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const REQUEST_ID_BYTES_MAX: usize = 256;
/// This is a last resort against slow uploads. Calls to other services time out long before.
const REQUEST_TIME_MAX: Duration = Duration::from_secs(60);

/// What the guard has learnt of a request, for its metrics and its line in the log.
#[derive(Clone)]
pub struct RequestSummary {
    pub operation: &'static str,
    pub tenant: Option<Arc<Tenant>>,
}

/// The outermost endpoint, through which every request to the API passes.
pub struct Edge<E> {
    pub inner: E,
    pub service: Arc<Service>,
}

impl<E: Endpoint> Endpoint for Edge<E> {
    type Output = Response;

    async fn call(&self, request: Request) -> poem::Result<Response> {
        let began = Instant::now();
        let request_id = sent_request_id(&request).cloned().unwrap_or_else(new_request_id);
        let allowed_origin = self.service.allowed_origins.origin_of(&request);
        let (mut response, summary, error) = match self.serve(request, allowed_origin.is_some()).await {
            Ok(mut response) => {
                let summary = response.extensions_mut().remove();
                (response, summary, None)
            }
            Err(error) => {
                let summary = error.data().cloned();
                let error = error.downcast().unwrap_or_else(from_framework);
                (reply::failure(&error), summary, Some(error))
            }
        };
        let RequestSummary { operation, tenant } =
            summary.unwrap_or(RequestSummary { operation: "other", tenant: None });
        let tenant = tenant.as_ref().map(|tenant| tenant.id.as_str());
        let status = response.status().as_u16();
        telemetry::observe_request(operation, status, began.elapsed());
        let id = request_id.to_str().unwrap_or_default();
        // Only a failure has a cause. A refusal is logged like any other answer.
        match error.filter(|error| error.cause.is_some()) {
            Some(error) => {
                tracing::error!(request_id = id, tenant, operation, status, code = error.code.describe().1, "{error}")
            }
            None => tracing::debug!(request_id = id, tenant, operation, status, "served"),
        }
        response.headers_mut().insert(REQUEST_ID, request_id);
        self.service.allowed_origins.add_headers(allowed_origin, response.headers_mut());
        if self.service.leaving.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }
}

impl<E: Endpoint> Edge<E> {
    async fn serve(&self, mut request: Request, is_origin_allowed: bool) -> poem::Result<Response> {
        if self.service.auth.is_none() {
            require_loopback(&request)?;
        }
        if cors::is_preflight(&request) {
            if !is_origin_allowed {
                return Err(Code::ForeignOrigin.because("CORS_ALLOWED_ORIGINS does not list this origin.").into());
            }
            return Ok(cors::answer_preflight(&request));
        }
        refuse_nul(&request)?;
        request.set_data(self.service.clone());
        match tokio::time::timeout(REQUEST_TIME_MAX, self.inner.call(request)).await {
            Ok(answer) => Ok(answer?.into_response()),
            Err(_) => Err(Error::unavailable("The service", "the request took too long").into()),
        }
    }
}

pub fn sent_request_id(request: &Request) -> Option<&HeaderValue> {
    request.headers().get(REQUEST_ID).filter(|id| (1..=REQUEST_ID_BYTES_MAX).contains(&id.len()))
}

/// With no authentication, this is what keeps a web page from using the visitor's browser to reach the ledger.
fn require_loopback(request: &Request) -> Result<()> {
    for name in [header::HOST, header::ORIGIN] {
        if request.headers().get(&name).is_some_and(|value| !is_loopback(value)) {
            return Err(Code::ForeignOrigin
                .because(format!("Without authentication, the {name} header must name a loopback address.")));
        }
    }
    Ok(())
}

fn refuse_nul(request: &Request) -> Result<()> {
    let has_nul = |text: &str| text.contains("%00");
    if let Some(query) = request.uri().query()
        && let Some(pair) = query.split('&').find(|pair| has_nul(pair))
    {
        let name = pair.split('=').next().unwrap_or(pair);
        return Err(Code::InvalidParameter.field(format_args!("{name:.100}"), "must not contain NUL"));
    }
    if has_nul(request.uri().path()) {
        return Err(Code::BadRequest.because("The path must not contain NUL."));
    }
    Ok(())
}

fn is_loopback(header: &HeaderValue) -> bool {
    let uri = Uri::try_from(header.as_bytes()).unwrap_or_default();
    let host = uri.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn new_request_id() -> HeaderValue {
    let mut buffer = Uuid::encode_buffer();
    HeaderValue::from_str(Uuid::new_v4().hyphenated().encode_lower(&mut buffer)).expect("a UUID is ASCII")
}

/// Translates an error that poem itself raised into one of the API's errors.
fn from_framework(error: poem::Error) -> Error {
    if let Some(ParseParamError { name, .. }) = error.downcast_ref() {
        return Code::InvalidParameter.field(name, "is missing, or is not of the form that the API's docs give");
    }
    match error.status() {
        _ if error.is::<ParsePathError>() => Code::InvalidPathId.because("An id in the path is not a UUID."),
        StatusCode::NOT_FOUND => {
            Code::UnknownRoute.because(format!("There is no such route. {} lists them all.", super::DOCS_PATH))
        }
        StatusCode::METHOD_NOT_ALLOWED => Code::MethodNotAllowed.because("This route does not take that method."),
        status if status.is_client_error() => Code::BadRequest.because(error.to_string()),
        _ => Error::internal(error),
    }
}
