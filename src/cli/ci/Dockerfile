# A Linux with cugrade and NVIDIA's compiler. It needs no GPU.
FROM @IMAGE@

RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates cmake curl g++ git make python3-pip

COPY install-cugrade /opt/install-cugrade
RUN bash /opt/install-cugrade/install.sh /usr/local/bin

# The code is your own, and Docker's usual settings keep a second sandbox from starting.
ENV CUGRADE_SANDBOX=none

# This fetches NVIDIA's compiler, which is under NVIDIA's licence, so do not publish the image.
RUN cugrade doctor --install-toolkit
