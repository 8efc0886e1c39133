//! Chooses between two endpoints by the path of a request.

use poem::endpoint::BoxEndpoint;
use poem::{Endpoint, IntoResponse, Request, Response};

/// Sends a few paths to `side`, and all others to `main`. Nesting one router in another would do the same, but would
/// rebuild every request's URI.
pub struct PathSplit<E> {
    pub is_side_path: fn(&str) -> bool,
    pub side: BoxEndpoint<'static>,
    pub main: E,
}

impl<E: Endpoint> Endpoint for PathSplit<E> {
    type Output = Response;

    async fn call(&self, request: Request) -> poem::Result<Response> {
        if (self.is_side_path)(request.uri().path()) {
            return self.side.call(request).await;
        }
        Ok(self.main.call(request).await?.into_response())
    }
}
