//! A superuser's clients: ours and the stock ones, the same for either kind of cluster.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use howdah_client::{Config, Hdfs, Identity};
use howdah_e2e_compat::{SUPERUSER, here as compat, howdah_binary};
use howdah_wire::Credentials;

#[derive(Clone)]
pub struct Client {
    /// The cluster's folder, which has room for the work's files.
    pub dir: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Client {
    pub fn new(dir: &Path) -> Self {
        let conf = dir.join("conf").display().to_string();
        let variables = [("HADOOP_CONF_DIR", &*conf), ("HADOOP_USER_NAME", SUPERUSER)];
        Self { dir: dir.into(), variables: variables.map(|(k, v)| (k.into(), v.into())).into() }
    }

    /// Takes in a line that `howdah local` or `howdah login` printed.
    pub fn export(&mut self, line: &str) -> Result<()> {
        let pair = line.strip_prefix("export ").and_then(|pair| pair.split_once('='));
        let (name, value) = pair.with_context(|| format!("{line:?} sets no variable"))?;
        self.variables.insert(name.into(), value.trim_matches('\'').into());
        Ok(())
    }

    pub fn has_token(&self) -> bool {
        self.variables.contains_key("HADOOP_TOKEN_FILE_LOCATION")
    }

    /// A new client of our own, with its own connection.
    pub fn hdfs(&self) -> Result<Hdfs> {
        let mut identity = Identity::named(SUPERUSER);
        if let Some(file) = self.variables.get("HADOOP_TOKEN_FILE_LOCATION") {
            identity.credentials = Credentials::decode(&fs::read(file)?)?;
        }
        Ok(Hdfs::new(&Config::load(&self.dir.join("conf"))?, &identity)?)
    }

    /// `howdah`, with arguments that hold no spaces.
    pub fn ours(&self, line: &str) -> Command {
        self.prepare(Command::new(howdah_binary()), line)
    }

    /// The same for stock `hadoop`.
    pub fn stock(&self, line: &str) -> Command {
        self.prepare(Command::new(compat("target/hadoop/bin/hadoop")), line)
    }

    /// A WebHDFS request, which follows its redirect.
    pub async fn curl(&self, path: &str, operation: &str) -> Result<Command> {
        let hdfs = self.hdfs()?;
        let address = hdfs.active_http_address(path).await?;
        let token = hdfs.token(path)?.context("there is no token")?.to_url_string();
        let url = format!("http://{address}/webhdfs/v1{path}?op={operation}&delegation={token}");
        Ok(self.prepare(Command::new("curl"), &format!("-fsSL --noproxy * {url}")))
    }

    /// A class of Apache's or of ours, and its arguments.
    pub fn java(&self, line: &str) -> Command {
        self.java_with(&self.dir.join("conf"), &[], line)
    }

    pub fn java_with(&self, conf: &Path, options: &[String], line: &str) -> Command {
        let rest = ["target/hadoop/etc/hadoop", "target/classes", "target/apache/*"].map(compat);
        let class_path = env::join_paths([conf.to_owned()].into_iter().chain(rest));
        let mut java = Command::new("java");
        java.arg("--add-opens=java.base/java.lang=ALL-UNNAMED").args(options);
        java.arg("-cp").arg(class_path.expect("the repository's path has no colon"));
        self.prepare(java, line)
    }

    fn prepare(&self, mut command: Command, line: &str) -> Command {
        command.env_remove("HADOOP_TOKEN_FILE_LOCATION").env_remove("HADOOP_OPTS");
        command.args(line.split_whitespace()).envs(&self.variables).current_dir(&self.dir);
        // Containers inherit these from their NodeManager.
        for home in ["", "COMMON_", "HDFS_", "YARN_", "MAPRED_"] {
            command.env(format!("HADOOP_{home}HOME"), compat("target/hadoop"));
        }
        command.env("LC_ALL", "C.UTF-8").env("TMPDIR", &self.dir);
        command
    }
}
