fn main() -> std::process::ExitCode {
    my_game::lab().main()
}
