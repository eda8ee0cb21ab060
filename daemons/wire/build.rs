//! Compiles everything under `proto/`, and turns each `service` into a module of Hadoop RPC methods.

use std::{error::Error, fmt::Write, fs};

use prost_build::{Method, Service, ServiceGenerator};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = Vec::new();
    for folder in fs::read_dir("proto")? {
        for file in fs::read_dir(folder?.path())? {
            files.push(file?.path());
        }
    }
    files.sort();
    prost_build::Config::new()
        .bytes([".hadoop.rpc.RpcRequestHeader", ".hadoop.rpc.RequestHeader"])
        // It is twice the size of the rest of a status, and seldom there.
        .boxed(".hadoop.hdfs.FileStatus.locations")
        .service_generator(Box::new(HadoopRpc))
        .compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}

struct HadoopRpc;

impl ServiceGenerator for HadoopRpc {
    fn generate(&mut self, service: Service, out: &mut String) {
        let protocol = (service.comments.leading.iter())
            .find_map(|line| line.trim().strip_prefix("Java: "))
            .unwrap_or_else(|| panic!("{} needs a comment `// Java: CLASS`", service.name));
        let [mut constants, mut variants, mut arms, mut names] = [const { String::new() }; 4];
        for Method { name, proto_name, input_type, output_type, .. } in &service.methods {
            let constant = name.to_uppercase();
            let variant = proto_name[..1].to_uppercase() + &proto_name[1..];
            let _ = writeln!(
                constants,
                "pub const {constant}: Method<super::{input_type}, super::{output_type}> =
                    Method::new(PROTOCOL, {proto_name:?});"
            );
            let _ = writeln!(variants, "{variant}(super::{input_type}),");
            let _ = writeln!(arms, "{proto_name:?} => call.decode().map(Self::{variant}),");
            let _ = writeln!(names, "Self::{variant}(_) => {proto_name:?},");
        }
        let module = snake_case(&service.name);
        let _ = writeln!(
            out,
            "pub mod {module} {{
                use crate::{{RemoteError, rpc::{{Call, Method}}}};
                pub const PROTOCOL: &str = {protocol:?};
                {constants}
                /// A call as a server sees it.
                #[derive(Clone, Debug)]
                #[allow(clippy::large_enum_variant, reason = \"matched at once, and never stored\")]
                pub enum Request {{ {variants} }}
                impl Request {{
                    pub fn decode(call: &Call) -> Result<Self, RemoteError> {{
                        match call.method() {{ {arms} _ => Err(call.no_such_method()) }}
                    }}
                    pub fn method(&self) -> &'static str {{
                        match self {{ {names} }}
                    }}
                }}
            }}"
        );
    }
}

fn snake_case(name: &str) -> String {
    let words = name.chars().map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() });
    words.collect::<String>()[1..].to_lowercase()
}
