//! The processes that the benchmark starts, and what Linux says that they use.

use std::{
    fs,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use onefold::{Error, Result, tokio};

/// What a command printed, if it succeeded.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| Error::invalid(format!("{name} cannot be run: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(Error::invalid(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr)))),
    }
}

pub fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// It is killed when this is dropped.
pub struct Server {
    child: Child,
    /// From the start to the first answer.
    pub start: Duration,
}

impl Server {
    pub async fn start(command: &mut Command, port: u16) -> Result<Self> {
        let (http, started) = (reqwest::Client::builder().no_proxy().build()?, Instant::now());
        let mut server = Self { child: command.stdout(Stdio::null()).spawn()?, start: Duration::ZERO };
        while http.get(format!("http://127.0.0.1:{port}/readyz")).send().await.is_err() {
            if server.child.try_wait()?.is_some() || started.elapsed() > Duration::from_secs(300) {
                return Err(Error::invalid(format!("{} did not start", command.get_program().display())));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        server.start = started.elapsed();
        Ok(server)
    }

    /// `VmRSS` now, or `VmHWM` for the most so far.
    pub fn megabytes(&self, figure: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(figure)?.split_whitespace().nth(1));
        Ok(kibibytes.unwrap_or_default().parse::<f64>()? * 1.024e-3)
    }

    /// Makes `VmHWM` start afresh.
    pub fn forget_peak(&self) -> Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5")?)
    }

    /// Its user and system time, which Linux counts in hundredths.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        times.map(|ticks| Ok(ticks.parse::<f64>()? / 100.0)).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}
