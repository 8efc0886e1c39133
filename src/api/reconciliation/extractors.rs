//! The body and the query of an upload.

use std::sync::LazyLock;

use clap::{Arg, ArgAction, Args, Command};
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaParamIn, MetaRequest, MetaSchema, MetaSchemaRef};
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions};

use crate::http::body;
use crate::reconciliation::options::UploadOptions;

const FILE_BYTES_MAX: usize = 96 << 20;

/// The command's flags describe the query's parameters, so the two cannot differ. Each is here with its help.
static FLAGS: LazyLock<Vec<(Arg, String)>> = LazyLock::new(|| {
    let command = UploadOptions::augment_args(Command::new("reconcile"));
    let help = |flag: &Arg| format!("{}.", flag.get_help().expect("every flag has help"));
    command.get_arguments().map(|flag| (flag.clone(), help(flag))).collect()
});

/// A file as the bank gave it.
pub struct File(pub Vec<u8>);

impl<'a> ApiExtractor<'a> for File {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::RequestObject];
    type ParamType = ();
    type ParamRawType = ();

    fn request_meta() -> Option<MetaRequest> {
        let schema = inline(MetaSchema::new_with_format("string", "binary"));
        let content = vec![MetaMediaType { content_type: "application/octet-stream", schema }];
        Some(MetaRequest { description: None, content, required: true })
    }

    async fn from_request(
        request: &'a Request,
        body: &mut RequestBody,
        _: ExtractParamOptions<()>,
    ) -> poem::Result<Self> {
        Ok(Self(body::bytes(request, body, FILE_BYTES_MAX).await?))
    }
}

impl<'a> ApiExtractor<'a> for UploadOptions {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::Parameter];
    type ParamType = ();
    type ParamRawType = ();

    fn param_in() -> Option<MetaParamIn> {
        Some(MetaParamIn::Query)
    }

    fn param_schema_ref() -> Option<MetaSchemaRef> {
        let properties = FLAGS.iter().map(|(flag, help)| {
            (flag.get_id().as_str(), inline(MetaSchema { description: Some(help), ..schema_of(flag) }))
        });
        Some(inline(MetaSchema { properties: properties.collect(), ..MetaSchema::new("object") }))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        Ok(Self::from_query(request.uri().query().unwrap_or_default())?)
    }
}

fn schema_of(flag: &Arg) -> MetaSchema {
    match flag.get_action() {
        ArgAction::SetTrue => MetaSchema::new("boolean"),
        ArgAction::Append => {
            MetaSchema { items: Some(Box::new(inline(MetaSchema::new("string")))), ..MetaSchema::new("array") }
        }
        _ if flag.get_id() == "days" => MetaSchema::new("integer"),
        _ => {
            let enum_items = flag.get_possible_values().iter().map(|value| value.get_name().into()).collect();
            MetaSchema { enum_items, ..MetaSchema::new("string") }
        }
    }
}

fn inline(schema: MetaSchema) -> MetaSchemaRef {
    MetaSchemaRef::Inline(Box::new(schema))
}
