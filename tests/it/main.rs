//! What Partida does, seen from outside. A behaviour is written once and runs on every shape it applies to.

/// Makes a test per shape of each `async fn(Shape)`, named like `holds::a_hold_is_settled_once::Redis`.
macro_rules! on_shapes {
    (all: $($behaviours:tt)+) => {
        on_shapes!([Embedded, Postgres, Redis, Async]: $($behaviours)+);
    };
    ($shapes:tt: $($behaviour:ident),+ $(,)?) => {
        $(on_shapes!($behaviour on $shapes);)+
    };
    ($behaviour:ident on [$($shape:ident),+]) => {
        #[allow(non_snake_case)]
        mod $behaviour {
            $(#[tokio::test]
            async fn $shape() {
                super::$behaviour(harness::server::Shape::$shape).await;
            })+
        }
    };
}

mod bad_input;
mod bank;
mod broker;
mod commands;
mod entities;
mod holds;
mod http;
mod idempotency;
mod interruptions;
mod lists;
mod queue;
mod readme;
mod replicas;
mod reverts;
mod settings;
mod tenants;
mod transfers;
