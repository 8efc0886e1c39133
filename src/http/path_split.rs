use poem::endpoint::BoxEndpoint;
use poem::{Endpoint, IntoResponse, Request, Response};

/// Serves a few paths apart from all the others. Nesting one router in another would rebuild every request's URI.
pub struct PathSplit<E> {
    pub is_side_path: fn(&str) -> bool,
    pub side: BoxEndpoint<'static>,
    pub main: E,
}

impl<E: Endpoint> Endpoint for PathSplit<E> {
    type Output = Response;

    async fn call(&self, request: Request) -> poem::Result<Response> {
        match (self.is_side_path)(request.uri().path()) {
            true => self.side.call(request).await,
            false => self.main.call(request).await.map(IntoResponse::into_response),
        }
    }
}
