//! Responses: JSON with a status, and the one shape of an error.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use futures_util::{Stream, TryStreamExt};
use poem::error::ResponseError;
use poem::http::{HeaderValue, StatusCode, header};
use poem::{Body, IntoResponse, Response};
use poem_openapi::registry::{MetaMediaType, MetaResponse, MetaResponses, MetaSchemaRef, Registry};
use poem_openapi::types::{ToJSON, Type};
use poem_openapi::{ApiResponse, Object};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ids::PostingId;

const JSON: &str = "application/json";

/// A response with a status, whose body is the JSON of a `T`.
pub struct Reply<T, const STATUS: u16 = 200>(Body, PhantomData<fn() -> T>);

pub type Created<T> = Reply<T, 201>;

impl<T, const STATUS: u16> Reply<T, STATUS> {
    pub fn of(value: &T) -> Self
    where
        T: ToJSON,
    {
        Self(value.to_json_string().into(), PhantomData)
    }

    /// Like [`Reply::of`], but faster, since serde builds no tree of values on the way. The busy routes use it.
    pub fn serialized(value: &T) -> Self
    where
        T: Serialize,
    {
        Self::serialized_in(3072, value)
    }

    /// For a long answer whose size is roughly known, so that it is not copied as it grows.
    pub fn serialized_in(expected_bytes: usize, value: &T) -> Self
    where
        T: Serialize,
    {
        let mut bytes = Vec::with_capacity(expected_bytes);
        serde_json::to_writer(&mut bytes, value).expect("responses have only string keys");
        Self(bytes.into(), PhantomData)
    }

    /// Sends JSON that is too large to keep in memory at once.
    pub fn streamed(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(streamed_body(chunks), PhantomData)
    }
}

/// A stream that fails halfway ends in an error, so that a client cannot mistake a part for the whole.
pub fn streamed_body(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Body {
    Body::from_bytes_stream(
        chunks.inspect_err(|error| tracing::error!("an answer broke off: {error}")).map_err(std::io::Error::other),
    )
}

impl<T, const STATUS: u16> IntoResponse for Reply<T, STATUS> {
    fn into_response(self) -> Response {
        json(STATUS, self.0)
    }
}

impl<T: Type, const STATUS: u16> ApiResponse for Reply<T, STATUS> {
    fn meta() -> MetaResponses {
        describe(Some(STATUS), status(STATUS).canonical_reason().unwrap_or_default(), T::schema_ref())
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }
}

/// The answer to a request that may succeed without creating anything.
pub struct CreatedOrNot<T> {
    pub reply: Reply<T>,
    pub has_created: bool,
}

impl<T> IntoResponse for CreatedOrNot<T> {
    fn into_response(self) -> Response {
        json(if self.has_created { 201 } else { 200 }, self.reply.0)
    }
}

impl<T: Type> ApiResponse for CreatedOrNot<T> {
    fn meta() -> MetaResponses {
        let mut meta = Created::<T>::meta();
        meta.responses.extend(describe(Some(200), "Nothing was created", T::schema_ref()).responses);
        meta
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }
}

#[derive(ApiResponse)]
pub enum NoContent {
    /// It is done.
    #[oai(status = 204)]
    Done,
}

#[derive(ApiResponse)]
pub enum Count {
    /// The count is in the header.
    #[oai(status = 204)]
    Is(#[oai(header = "X-Total-Count")] u64),
}

/// A response with a secret in it, which no cache may keep.
pub struct Confidential<R>(pub R);

impl<R: IntoResponse> IntoResponse for Confidential<R> {
    fn into_response(self) -> Response {
        self.0.with_header(header::CACHE_CONTROL, "no-store").into_response()
    }
}

impl<R: ApiResponse> ApiResponse for Confidential<R> {
    fn meta() -> MetaResponses {
        R::meta()
    }

    fn register(registry: &mut Registry) {
        R::register(registry);
    }
}

#[derive(Object)]
#[oai(rename = "Error", rename_all = "camelCase", skip_serializing_if_is_none)]
pub struct ErrorBody {
    code: String,
    title: String,
    message: String,
    /// The field at fault, and what is wrong with it.
    fields: Option<BTreeMap<String, String>>,
    /// The transaction whose outcome is unknown, or that a repeated request has made already.
    transaction_id: Option<PostingId>,
    /// Of the item that an atomic batch was refused for, from 0.
    position: Option<u16>,
    /// From the token endpoint: the code again, where OAuth 2 clients look for it.
    error: Option<String>,
}

impl ErrorBody {
    pub fn of(error: &Error) -> Self {
        let (_, code, title) = error.code.describe();
        Self {
            error: code.starts_with(char::is_lowercase).then(|| code.into()),
            code: code.into(),
            title: title.into(),
            message: error.message.clone(),
            fields: error.field.clone().map(|field| [(field, error.message.clone())].into()),
            transaction_id: error.transaction_id,
            position: error.position,
        }
    }
}

impl Serialize for ErrorBody {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

pub fn failure(error: &Error) -> Response {
    let status = error.code.describe().0;
    let mut response = json(status, ErrorBody::of(error).to_json_string().into_bytes());
    if status == 401 {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if matches!(status, 429 | 503) {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

impl ResponseError for Error {
    fn status(&self) -> StatusCode {
        status(self.code.describe().0)
    }
}

impl ApiResponse for Error {
    fn meta() -> MetaResponses {
        describe(None, "A refusal, which changed nothing (4xx), or a failure (5xx)", ErrorBody::schema_ref())
    }

    fn register(registry: &mut Registry) {
        ErrorBody::register(registry);
    }
}

fn json(code: u16, body: impl Into<Body>) -> Response {
    Response::builder().status(status(code)).header(header::CONTENT_TYPE, HeaderValue::from_static(JSON)).body(body)
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn describe(status: Option<u16>, description: &'static str, schema: MetaSchemaRef) -> MetaResponses {
    let content = vec![MetaMediaType { content_type: JSON, schema }];
    MetaResponses {
        responses: vec![MetaResponse { description, status, status_range: None, content, headers: Vec::new() }],
    }
}
