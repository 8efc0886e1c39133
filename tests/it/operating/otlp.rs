//! A receiver of traces by OTLP over HTTP, which reads only the few protobuf fields that the tests look at.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub name: String,
    /// The three ids are in hex.
    pub trace: String,
    pub id: String,
    pub parent: String,
}

/// It listens until the test's runtime ends.
pub struct Receiver {
    pub url: String,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let spans = Arc::<Mutex<_>>::default();
        let received = spans.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(receive(BufReader::new(stream), received.clone()));
            }
        });
        Self { url, spans }
    }

    pub fn find(&self, trace: &str, name: &str) -> Option<Span> {
        let spans = self.spans.lock().expect("no holder panics");
        spans.iter().find(|span| span.trace == trace && span.name == name).cloned()
    }
}

async fn receive(mut stream: BufReader<TcpStream>, spans: Arc<Mutex<Vec<Span>>>) -> std::io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
    assert!(head.starts_with("POST /v1/traces "), "{head}");
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.expect("a length")];
    stream.read_exact(&mut body).await?;
    spans.lock().expect("no holder panics").extend(decode(&body));
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await
}

/// The numbers are those of the fields in OTLP's `ExportTraceServiceRequest` and the messages within it.
fn decode(request: &[u8]) -> Vec<Span> {
    let text = |message, path| String::from_utf8_lossy(&fields(message, path).concat()).into_owned();
    let hex = |message, path| fields(message, path).concat().iter().map(|byte| format!("{byte:02x}")).collect();
    let mut spans = Vec::new();
    for resource in fields(request, &[1]) {
        let service = fields(resource, &[1, 1]).into_iter().find(|attribute| text(attribute, &[1]) == "service.name");
        spans.extend(fields(resource, &[2, 2]).into_iter().map(|span| Span {
            service: text(service.unwrap_or_default(), &[2, 1]),
            name: text(span, &[5]),
            trace: hex(span, &[1]),
            id: hex(span, &[2]),
            parent: hex(span, &[4]),
        }));
    }
    spans
}

/// The bytes of every field at a path of field numbers.
fn fields<'a>(mut message: &'a [u8], path: &[usize]) -> Vec<&'a [u8]> {
    let Some((&number, deeper)) = path.split_first() else { return vec![message] };
    let mut found = Vec::new();
    while !message.is_empty() {
        let key = varint(&mut message);
        let length = match key & 7 {
            0 => message.iter().take_while(|byte| **byte >= 0x80).count() + 1,
            1 => 8,
            2 => varint(&mut message),
            _ => 4,
        };
        let value = message.split_off(..length).expect("a whole field");
        if key >> 3 == number {
            found.extend(fields(value, deeper));
        }
    }
    found
}

fn varint(bytes: &mut &[u8]) -> usize {
    match usize::from(*bytes.split_off_first().expect("a whole number")) {
        last @ ..0x80 => last,
        low => low & 0x7f | varint(bytes) << 7,
    }
}
