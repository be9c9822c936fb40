# Beside this file, unpack Reverse's tarball as reverse/. Then:
#   docker build -t suite . && docker run --rm -v "$PWD/dumps:/dumps" suite
# Recording needs only ptrace of its own children. If the container's profile forbids that, add --cap-add SYS_PTRACE.
FROM gcc:14-trixie
RUN apt-get update && apt-get install -y libarchive13t64
COPY reverse /opt/reverse
ENV PATH=/opt/reverse/bin:$PATH
COPY . /src
WORKDIR /src
RUN make && mkdir /dumps
CMD ["reverse", "record", "--on-failure", "--pack", "-o", "/dumps/%e.%p", "--", "make", "check"]
