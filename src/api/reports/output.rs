//! A report as a response, in JSON or CSV. A stream that fails halfway ends in an error, so that a client cannot
//! mistake a part for the whole.

use std::marker::PhantomData;

use futures_util::Stream;
use poem::{IntoResponse, Response};
use poem_openapi::registry::{MetaMediaType, MetaResponses, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiResponse, Enum};
use serde::Serialize;

use super::csv::Csv;
use crate::error::Result;
use crate::http::Reply;

#[derive(Clone, Copy, Default, PartialEq, Enum)]
#[oai(rename = "ReportFormat", rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

/// A response that the OpenAPI document describes as either the JSON of a `T` or CSV.
pub struct Report<T>(Response, PhantomData<fn() -> T>);

impl<T> Report<T> {
    pub fn whole(report: &T) -> Self
    where
        T: Serialize,
    {
        Self(Reply::<T>::serialized(report).into_response(), PhantomData)
    }

    pub fn json(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(Reply::<T>::streamed(chunks).into_response(), PhantomData)
    }

    pub fn csv(csv: &Csv, columns: &str, chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(csv.download(columns, chunks), PhantomData)
    }
}

impl<T> IntoResponse for Report<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<T: Type> ApiResponse for Report<T> {
    fn meta() -> MetaResponses {
        let mut meta = Reply::<T>::meta();
        meta.responses[0].content.push(MetaMediaType { content_type: "text/csv", schema: String::schema_ref() });
        meta
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }
}
