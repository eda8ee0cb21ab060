//! `howdah login` and `howdah logout`, and the login that other commands make by themselves.

mod proofs;

use std::{
    env,
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use howdah_api::Span;
use howdah_client::{
    Config, Hdfs, Identity,
    login::{Masters, Proof, Session},
};
use howdah_runtime::{access::LoginRequest, disk, remark};
use howdah_wire::{Credentials, yarn::tokens::RM_KIND};
use tempfile::NamedTempFile;
use tokio::{process::Command, time::sleep};

pub use self::proofs::{LOCAL_AUDIENCE, LOCAL_ISSUER_PROPERTY, LOCAL_NAMESPACE};
use crate::{Target, local, output::say};

const TOKEN_FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const NO_PROOF: &str = "there is nothing to log in with: give --cluster NAME, or in a pod project \
    a ServiceAccount token to /var/run/secrets/howdah/token";

#[derive(clap::Args, Default)]
pub struct Args {
    /// With --cluster or `howdah local`: the ServiceAccount to be [default: the cluster's admin]
    #[arg(long = "as", value_name = "[NAMESPACE/]NAME")]
    account: Option<String>,
    /// For a proxy user: get this user's tokens
    #[arg(long = "for", value_name = "USER")]
    for_user: Option<String>,
    /// How long the tokens last once nothing extends them [default and most: 24h]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    lifetime: Option<Span>,
    /// Where to write the tokens [default: a new temporary file]
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    output: Option<PathBuf>,
    /// Print one token as text, for curl or a browser
    #[arg(long, value_enum, conflicts_with_all = ["command", "output"])]
    print: Option<Service>,
    /// Runs with the tokens, which are extended until it ends. Without it, prints the variables to set
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Service {
    Hdfs,
    Yarn,
}

impl Args {
    pub fn for_account(account: Option<String>) -> Self {
        Self { account, ..Self::default() }
    }
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// Revoke all of this user's tokens, and not only those in HADOOP_TOKEN_FILE_LOCATION
    #[arg(long, value_name = "USER")]
    user: Option<String>,
}

fn parse_span(text: &str) -> serde_json::Result<Span> {
    serde_json::from_value(text.into())
}

/// The variables that make a client use a login.
pub type Variables = Vec<(&'static str, OsString)>;

pub struct Login {
    pub identity: Identity,
    pub variables: Variables,
}

pub async fn run(args: Args, target: &Target) -> Result<ExitCode> {
    let conf = target.conf_dir().await?;
    let config = Config::load(&conf)?;
    if let Some(service) = args.print {
        return print_token(service, &args, target, &config).await;
    }
    if let [program, arguments @ ..] = &args.command[..] {
        let work = async |Login { variables, .. }| {
            local::run_client(Command::new(program).args(arguments).envs(variables), &conf).await
        };
        return logged_in(&args, target, &config, work).await;
    }
    let Some(identity) = log_in(&args, target, &config).await? else {
        remark!("This cluster has no login: callers are who they say they are.");
        return Ok(ExitCode::SUCCESS);
    };
    let path = match &args.output {
        Some(path) => {
            let path = std::path::absolute(path)?;
            let file = token_file(&identity, path.parent().unwrap_or(&path))?;
            file.persist(&path).map_err(|failure| disk::at(&path)(failure.error))?;
            path
        }
        None => token_file(&identity, &env::temp_dir())?.keep()?.1,
    };
    let mut all = variables(&config, &identity, &path);
    all.extend(local::spark_settings(&conf).filter(|_| target.cluster.is_none()));
    say(exports(&all).trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// It prints nothing for a cluster with no login.
async fn print_token(
    service: Service,
    args: &Args,
    target: &Target,
    config: &Config,
) -> Result<ExitCode> {
    let identity = match args {
        Args { account: None, for_user: None, lifetime: None, .. } => {
            identity(target, config).await?
        }
        _ => log_in(args, target, config).await?.unwrap_or_default(),
    };
    let token = match service {
        Service::Hdfs => Hdfs::new(config, &identity)?.token("/")?,
        Service::Yarn => identity.credentials.of_kind(RM_KIND).next().cloned(),
    };
    match token {
        Some(token) => say(token.to_url_string())?,
        None => ensure!(!Masters::new(config)?.is_locked(), "there is no such token to print"),
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn log_out(LogoutArgs { user }: LogoutArgs, target: &Target) -> Result<ExitCode> {
    let config = Config::load(&target.conf_dir().await?)?;
    let masters = Masters::new(&config)?;
    ensure!(masters.is_locked(), "this cluster has no login");
    let (held, ending) = match user {
        Some(_) => (identity(target, &config).await?.credentials, Credentials::default()),
        None => {
            let held = Identity::from_env(Some(String::new()))?.credentials;
            (held.clone(), held)
        }
    };
    ensure!(!held.tokens.is_empty(), "{TOKEN_FILE_VARIABLE} names no tokens");
    session_of(&masters, &held).revoke(&ending, user.as_deref()).await?;
    Ok(ExitCode::SUCCESS)
}

pub fn session_of(masters: &Masters, held: &Credentials) -> Session {
    masters.session(Proof::Tokens(held.tokens.values().cloned().collect()))
}

/// Does `work` with a login that stays alive meanwhile. Its tokens are left valid, as a job that
/// the work submitted may be running on them.
pub async fn logged_in(
    args: &Args,
    target: &Target,
    config: &Config,
    work: impl AsyncFnOnce(Login) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let Some(identity) = log_in(args, target, config).await? else {
        let identity = identity(target, config).await?;
        return work(Login { identity, variables: Vec::new() }).await;
    };
    let (file, masters) = (token_file(&identity, &env::temp_dir())?, Masters::new(config)?);
    let life = args.lifetime.as_ref().map_or(proofs::RENEW_FIRST_AFTER, |life| life.length() / 3);
    let extend = async {
        let mut pause = life;
        loop {
            sleep(pause).await;
            // A ServiceAccount's token is short-lived, so each round finds a new one.
            pause = match proofs::find(target, config, args.account.as_deref()).await {
                Ok(Some(proof)) => masters.session(proof).renew(&identity.credentials).await,
                _ => life.min(proofs::RETRY),
            };
        }
    };
    let variables = variables(config, &identity, file.path());
    tokio::select! {
        outcome = work(Login { identity: identity.clone(), variables }) => outcome,
        never = extend => never,
    }
}

/// `None` if the cluster has no login.
async fn log_in(args: &Args, target: &Target, config: &Config) -> Result<Option<Identity>> {
    let masters = Masters::new(config)?;
    if !masters.is_locked() {
        return Ok(None);
    }
    let proof = proofs::find(target, config, args.account.as_deref()).await?.context(NO_PROOF)?;
    let life_seconds = args.lifetime.as_ref().map(|life| life.length().as_secs());
    let request = LoginRequest { for_user: args.for_user.clone(), life_seconds, reuse: false };
    Ok(Some(masters.session(proof).log_in(&request).await?))
}

/// Who a command acts as: the holder of the tokens that the environment names, or else whoever it
/// can log in as.
pub async fn identity(target: &Target, config: &Config) -> Result<Identity> {
    identity_at(&Masters::new(config)?, target, config).await
}

/// The same, for a command that needs no YARN.
pub async fn hdfs_identity(target: &Target, config: &Config) -> Result<Identity> {
    identity_at(&Masters::new(config)?.of_hdfs(), target, config).await
}

async fn identity_at(masters: &Masters, target: &Target, config: &Config) -> Result<Identity> {
    let has_tokens = env::var_os(TOKEN_FILE_VARIABLE).is_some_and(|files| !files.is_empty());
    if masters.is_locked()
        && !has_tokens
        && let Some(proof) = proofs::find(target, config, None).await?
    {
        let request = LoginRequest { reuse: true, ..LoginRequest::default() };
        return Ok(masters.session(proof).log_in(&request).await?);
    }
    let admin = target.cluster.as_ref().map(|cluster| format!("{cluster}-admin"));
    Ok(Identity::from_env(admin.filter(|_| env::var_os("HADOOP_USER_NAME").is_none()))?)
}

/// Only its owner can read it.
fn token_file(identity: &Identity, dir: &Path) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix_in("howdah-tokens-", dir).map_err(disk::at(dir))?;
    file.write_all(&identity.credentials.encode())?;
    Ok(file)
}

/// Clients make their home's path from the name, whatever the token says.
fn variables(config: &Config, identity: &Identity, file: &Path) -> Variables {
    let name = || OsString::from(&identity.user);
    let mut all = vec![("HADOOP_USER_NAME", name()), (TOKEN_FILE_VARIABLE, file.into())];
    // With Kerberos on, Java takes a name only from this one.
    if config.trimmed("hadoop.security.authentication").as_deref() == Some("kerberos") {
        all.push(("HADOOP_PROXY_USER", name()));
    }
    all
}

/// For a shell.
pub fn exports(variables: &Variables) -> String {
    let line = |(name, value): &(_, OsString)| {
        format!("export {name}='{}'\n", value.display().to_string().replace('\'', r"'\''"))
    };
    variables.iter().map(line).collect()
}
