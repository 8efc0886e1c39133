//! Settings for the log, metrics and traces.

use std::net::SocketAddr;

use anyhow::{Context, anyhow, bail, ensure};
use confique::Config;
use url::Url;

use super::Text;
use super::address::{all_interfaces, resolve};
use crate::telemetry::LogSettings;

const PROTOCOL: &str = "http/protobuf";
const GRPC_PORT: u16 = 4317;

#[derive(Config)]
pub struct Telemetry {
    /// error, warn, info, debug or trace. At debug, every request has a line.
    #[config(env = "LOG_LEVEL", default = "info")]
    log_level: Text,
    /// text or json.
    #[config(env = "LOG_FORMAT", default = "text")]
    log_format: Text,
    /// Such as `:9464`. Serves /metrics there with no token, so keep it from tenants. The API has them for administrators.
    #[config(env = "METRICS_ADDRESS")]
    metrics_address: Option<Text>,
    /// Such as http://127.0.0.1:4318. Traces are sent there as OTLP over HTTP, and the other OTEL_* variables apply.
    #[config(env = "OTEL_EXPORTER_OTLP_ENDPOINT")]
    otlp_endpoint: Option<Text>,
    /// The whole URL, such as http://127.0.0.1:4318/v1/traces. It wins.
    #[config(env = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")]
    traces_endpoint: Option<Text>,
    /// Only http/protobuf is supported. Unless it is named here, an endpoint with gRPC's port 4317 stops the start.
    #[config(env = "OTEL_EXPORTER_OTLP_PROTOCOL")]
    otlp_protocol: Option<Text>,
    #[config(env = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")]
    traces_protocol: Option<Text>,
    /// otlp or none.
    #[config(env = "OTEL_TRACES_EXPORTER", default = "otlp")]
    exporter: Text,
    /// When true, no traces are sent.
    #[config(env = "OTEL_SDK_DISABLED", default = false)]
    is_sdk_disabled: bool,
    /// Midaz's switch. When false, no traces are sent.
    #[config(env = "ENABLE_TELEMETRY", default = true)]
    may_export: bool,
    #[config(env = "OTEL_SERVICE_NAME", default = "partida")]
    service_name: Text,
}

impl Telemetry {
    pub fn log(&self) -> anyhow::Result<LogSettings> {
        let unknown_level = |_| anyhow!("LOG_LEVEL must be error, warn, info, debug or trace");
        Ok(LogSettings {
            level: self.log_level.parse().map_err(unknown_level)?,
            is_json: match &*self.log_format {
                "json" => true,
                "text" => false,
                _ => bail!("LOG_FORMAT must be text or json"),
            },
            exports_traces: self.exports_traces()?,
            service_name: self.service_name.to_string(),
        })
    }

    /// Whether traces are exported. It fails for settings with which no trace could arrive.
    fn exports_traces(&self) -> anyhow::Result<bool> {
        let is_on = self.may_export && !self.is_sdk_disabled && !self.exporter.eq_ignore_ascii_case("none");
        if !is_on {
            return Ok(false);
        }
        let Some(OtlpSetting { name, value: endpoint }) =
            otlp_setting("ENDPOINT", &self.traces_endpoint, &self.otlp_endpoint)
        else {
            return Ok(false);
        };
        ensure!(self.exporter.eq_ignore_ascii_case("otlp"), "OTEL_TRACES_EXPORTER must be otlp or none");
        let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.with_context(|| format!("{name} must be an http or https URL, such as http://collector:4318"))?;
        match otlp_setting("PROTOCOL", &self.traces_protocol, &self.otlp_protocol) {
            Some(OtlpSetting { name, value: protocol }) => {
                ensure!(protocol.eq_ignore_ascii_case(PROTOCOL), "{name} must be {PROTOCOL}")
            }
            None => ensure!(
                url.port() != Some(GRPC_PORT),
                "{name}: {GRPC_PORT} is the port of gRPC, but traces are sent over HTTP, whose port is usually 4318"
            ),
        }
        Ok(true)
    }

    pub fn metrics_address(&self) -> anyhow::Result<Option<SocketAddr>> {
        let Some(text) = &self.metrics_address else { return Ok(None) };
        resolve("METRICS_ADDRESS", text, all_interfaces())
    }
}

struct OtlpSetting<'a> {
    name: String,
    value: &'a str,
}

/// Picks the setting that applies: the one for traces, or else the one for every signal. Both names end in `suffix`.
fn otlp_setting<'a>(suffix: &str, for_traces: &'a Option<Text>, for_all: &'a Option<Text>) -> Option<OtlpSetting<'a>> {
    if let Some(value) = for_traces.as_deref() {
        return Some(OtlpSetting { name: format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"), value });
    }
    let value = for_all.as_deref()?;
    Some(OtlpSetting { name: format!("OTEL_EXPORTER_OTLP_{suffix}"), value })
}
