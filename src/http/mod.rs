//! What every route shares: admitting a request, reading its path, query and body, and writing its answer.

pub mod body;
mod cors;
pub mod dates;
pub mod edge;
pub mod filter;
pub mod guard;
mod listing;
pub mod page;
pub mod pagination;
mod parameters;
mod path;
mod path_split;
pub mod query;
pub mod reply;
pub mod schema;
mod service;
mod tag;
pub mod upload;

pub use body::Body;
pub use cors::AllowedOrigins;
pub use filter::Filter;
pub use listing::{Counted, Listed, Listing};
pub use page::Page;
pub use pagination::PagingStyle;
pub use path::{ParameterNames, RequestPath};
pub use path_split::PathSplit;
pub use reply::{Confidential, Count, Created, NoContent, Reply};
pub use service::Service;
pub use tag::Tag;

pub const DOCS_PATH: &str = "/docs";
