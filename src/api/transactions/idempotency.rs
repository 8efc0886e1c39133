//! The headers that make a posting safe to send again.

use std::time::Duration;

use poem::http::HeaderValue;
use poem::{IntoResponse, Request, RequestBody, Response};
use poem_openapi::registry::{MetaHeader, MetaParamIn, MetaResponses, MetaSchema, MetaSchemaRef, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiExtractor, ApiExtractorType, ApiResponse, ExtractParamOptions};
use uuid::Uuid;

use super::view::View;
use crate::api::Created;
use crate::error::Code;
use crate::journal::Key;

const KEY: &str = "X-Idempotency";
const TTL: &str = "X-TTL";
const REPLAYED: &str = "X-Idempotency-Replayed";
const KEY_BYTES_MAX: usize = 255;

pub struct Idempotency {
    key: Option<HeaderValue>,
    lifetime: Option<Duration>,
}

impl Idempotency {
    pub fn for_request(&self, ledger_id: Uuid, request: &[u8]) -> Option<Key> {
        Some(Key::given(ledger_id, self.key.as_ref()?.as_bytes(), request, self.lifetime))
    }
}

impl<'a> ApiExtractor<'a> for Idempotency {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::Parameter];
    type ParamType = ();
    type ParamRawType = ();

    fn param_in() -> Option<MetaParamIn> {
        Some(MetaParamIn::Header)
    }

    fn param_schema_ref() -> Option<MetaSchemaRef> {
        let inline = |schema| MetaSchemaRef::Inline(Box::new(schema));
        let key = "Any text that is unique in the ledger. The same request with the same key posts once, and gets the first answer again.";
        let key = MetaSchema { description: Some(key), max_length: Some(KEY_BYTES_MAX), ..MetaSchema::new("string") };
        let ttl = MetaSchema {
            description: Some("Seconds until the key may be used again. By default, never."),
            ..MetaSchema::new("integer")
        };
        Some(inline(MetaSchema {
            properties: vec![(KEY, inline(key)), (TTL, inline(ttl))],
            ..MetaSchema::new("object")
        }))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        let header = |name| request.headers().get(name).filter(|value| !value.is_empty());
        if header(KEY).is_some_and(|key| key.len() > KEY_BYTES_MAX) {
            return Err(Code::InvalidField.field(KEY, format!("must be at most {KEY_BYTES_MAX} bytes")).into());
        }
        let seconds = match header(TTL).map(|value| value.to_str().ok()?.parse::<i64>().ok()) {
            Some(None) => return Err(Code::InvalidField.field(TTL, "must be a whole number of seconds").into()),
            seconds => seconds.flatten().filter(|&seconds| seconds > 0),
        };
        Ok(Self {
            key: header(KEY).cloned(),
            lifetime: seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
        })
    }
}

pub struct Posted {
    pub reply: Created<View>,
    pub is_replay: bool,
}

impl IntoResponse for Posted {
    fn into_response(self) -> Response {
        let replayed = HeaderValue::from_static(if self.is_replay { "true" } else { "false" });
        self.reply.with_header(REPLAYED, replayed).into_response()
    }
}

impl ApiResponse for Posted {
    fn meta() -> MetaResponses {
        let mut meta = Created::<View>::meta();
        let description = Some("Whether this is the answer to an earlier request with the same key.".into());
        let replayed = MetaHeader {
            name: REPLAYED.into(),
            description,
            required: true,
            deprecated: false,
            schema: bool::schema_ref(),
        };
        meta.responses[0].headers.push(replayed);
        meta
    }

    fn register(registry: &mut Registry) {
        Created::<View>::register(registry);
    }
}
